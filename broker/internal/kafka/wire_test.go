package kafka_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
)

func TestEveryAdvertisedVersionParses(t *testing.T) {
	table := kafkatest.APIs()
	for api := range table.All() {
		for version := range api.Max + 2 {
			req := api.Key.Request()
			req.SetVersion(version)
			r, err := kafkatest.ParseFrame(table, kafkatest.FrameOf(req, 1))
			if !api.Serves(version) {
				if api.Key != kmsg.ApiVersions && !errors.Is(err, conn.ErrProtocol) {
					t.Errorf("%s v%d is not served, but the error is %v", api.Key.Name(), version, err)
				}
				continue
			}
			if err == nil {
				_, err = conn.Decode[kmsg.Request](r)
			}
			if err != nil || !bytes.Equal(r.Body, req.AppendTo(nil)) {
				t.Fatalf("%s v%d: body %x, error %v", api.Key.Name(), version, r.Body, err)
			}
		}
	}
}

// FuzzFrame leaves the bodies of Produce, which kmsg does not decode, to package records.
func FuzzFrame(f *testing.F) {
	table := kafkatest.APIs()
	for api := range table.All() {
		for _, version := range []int16{api.Min, api.Max} {
			req := api.Key.Request()
			req.SetVersion(version)
			f.Add(kafkatest.FrameOf(req, 1)[4:])
		}
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		_, _ = kafkatest.ParseFrame(table, frame) // with whatever size it claims
		r, err := kafkatest.ParseFrame(table, append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		if err == nil && r.Key != kmsg.Produce && table.Find(r.Key).Serves(r.Version) {
			_, err = conn.Decode[kmsg.Request](r)
		}
		if err != nil && !errors.Is(err, conn.ErrProtocol) {
			t.Fatalf("%v is not marked as the client's fault", err)
		}
	})
}
