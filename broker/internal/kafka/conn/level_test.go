package conn_test

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

func advertised(r *kafkatest.Rig, c net.Conn) (keys []kmsg.Key) {
	r.Send(c, kafkatest.Quick(1))
	var head struct{ Size, CorrelationID int32 }
	if err := binary.Read(c, binary.BigEndian, &head); err != nil {
		r.T.Fatal(err)
	}
	body := make([]byte, head.Size-4)
	if _, err := io.ReadFull(c, body); err != nil {
		r.T.Fatal(err)
	}
	var resp kmsg.ApiVersionsResponse
	if err := resp.ReadFrom(body); err != nil {
		r.T.Fatal(err)
	}
	for _, api := range resp.ApiKeys {
		keys = append(keys, kmsg.Key(api.ApiKey))
	}
	return keys
}

// gateHeartbeat has Heartbeat need a feature of level 2, in a cluster of level 1.
func gateHeartbeat(r *kafkatest.Rig) {
	r.APIs().Find(kmsg.Heartbeat).Needs = release.AcceptLoss
	r.State = &metadata.State{Level: 1}
}

func TestAnAPIIsAdvertisedAndServedAsSoonAsItsLevelIsReached(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		gateHeartbeat(r)
		c := r.Dial()
		if keys := advertised(r, c); slices.Contains(keys, kmsg.Heartbeat) || !slices.Contains(keys, kmsg.Metadata) {
			r.T.Errorf("level 1 advertises %v", keys)
		}
		synctest.Wait()
		r.State = &metadata.State{Level: 2}
		if keys := advertised(r, c); !slices.Contains(keys, kmsg.Heartbeat) {
			r.T.Errorf("level 2 advertises %v", keys)
		}
		r.Send(c, kafkatest.Slow(2, 1))
		r.Expect(c, time.Second, time.Second, 2)
	})
}

func TestARequestBelowItsLevelEndsTheConnectionAndTheLogNamesTheRemedy(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		gateHeartbeat(r)
		c := r.Dial()
		r.Send(c, kafkatest.Quick(1), kafkatest.Slow(2, 0))
		r.Expect(c, 0, 0, 1, kafkatest.HungUp)
		synctest.Wait()
		if log := r.Log.String(); !strings.Contains(log, "Heartbeat is not served yet") || !strings.Contains(log, "`ebb upgrade finish`") {
			r.T.Errorf("the log is %q", log)
		}
	})
}
