package kafka_test

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/admin"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// items counts the elements of all lists.
func items(v reflect.Value) (n int) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			n += items(v.Field(i))
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			n += 1 + items(v.Index(i))
		}
	}
	return n
}

func TestShapesAreKmsgs(t *testing.T) {
	random, table := rand.New(rand.NewPCG(1, 1)), kafkatest.APIs()
	for e := range table.All() {
		for round := range 20 * int(e.Max-e.Min+1) {
			version := e.Min + int16(round/20)
			r, err := kafkatest.ParseFrame(table, kafkatest.FrameOf(kafkatest.FilledRequest(random, e.Key, version), 1))
			if err != nil {
				t.Fatal(err)
			}
			decoded, err := conn.Decode[kmsg.Request](r)
			if err != nil {
				t.Fatalf("%s v%d: %v", e.Key.Name(), version, err)
			}
			listed := items(reflect.ValueOf(decoded).Elem())
			if e.Shape == nil {
				if listed > 0 || e.MaxFrame > conn.MaxSmallFrame {
					t.Fatalf("%s has no shape", e.Key.Name())
				}
				continue
			}
			cost, unread, err := new(shape.Tally).Walk(e.Shape, r.Body, version, r.Flexible)
			if err != nil || unread > 0 || cost < listed*shape.PerReplica {
				t.Fatalf("%s v%d: error %v with %d bytes left, and %d items cost %d", e.Key.Name(), version, err, unread, listed, cost)
			}
		}
	}
}

func emptyNames(n int) []byte {
	return kafkatest.FrameOf(&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: make([]string, n)}, 1)
}

func TestRequestsAreChargedByWhatTheyList(t *testing.T) {
	const names, fit = 4000, 3 // a frame of 4 KiB
	kafkatest.WithRig(t, func(l *conn.Limits) { l.DecodedBytes = fit * names * shape.PerName }, func(r *kafkatest.Rig) {
		started, proceed := make(chan struct{}, 10), make(chan struct{})
		r.Replace(kmsg.DeleteTopics, kafkatest.Answering(admin.DeleteTopics{}, func(*kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
			started <- struct{}{}
			<-proceed
			return &kmsg.DeleteTopicsResponse{}
		}))
		greedy := r.Dial()
		r.Send(greedy, emptyNames(fit*names+1))
		r.Expect(greedy, 0, 0, kafkatest.HungUp)

		for range cap(started) {
			c := r.Dial()
			r.Send(c, emptyNames(names))
			r.Serving.Go(func() { kafkatest.NextAnswer(c) })
		}
		if len(started) != fit {
			t.Errorf("%d requests are served at once, and %d fit", len(started), fit)
		}
		modest := r.Dial()
		r.Send(modest, kafkatest.Quick(1))
		r.Expect(modest, 0, 0, 1)
		close(proceed)
		synctest.Wait()
		if len(started) != cap(started) {
			t.Errorf("only %d requests were served in the end", len(started))
		}
	})
}

func TestPartitionsAreChargedWithTheNameThatTheirErrorsQuote(t *testing.T) {
	kafkatest.WithRig(t, nil, func(r *kafkatest.Rig) {
		c := r.Dial()
		r.Send(c, kafkatest.FrameOf(&kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{
			Topic: strings.Repeat("\x01", 300), Partitions: make([]int32, r.Limits.DecodedBytes/(2*codes.MaxMessage)),
		}}}, 1))
		r.Expect(c, 0, 0, kafkatest.HungUp)
	})
}

func TestAnswersThatGrowWithTheClusterAreChargedBeforeTheyAreBuilt(t *testing.T) {
	const partitions, fit = 1000, 2
	kafkatest.WithRig(t, func(l *conn.Limits) { l.ResponseBytes = fit * (partitions + 1) * conn.PerDescribed }, func(r *kafkatest.Rig) {
		r.State.Topics = []*metadata.Topic{{Partitions: make([]*metadata.Partition, partitions)}}
		started := make(chan struct{}, 5)
		charged := admin.Metadata{Cluster: admin.Cluster{Metadata: r.Metadata}}
		r.Replace(kmsg.Metadata, kafkatest.Answering(charged, func(*kmsg.MetadataRequest) *kmsg.MetadataResponse {
			started <- struct{}{}
			time.Sleep(time.Second)
			return &kmsg.MetadataResponse{}
		}))
		for range cap(started) {
			r.Send(r.Dial(), kafkatest.FrameOf(&kmsg.MetadataRequest{Version: 1}, 1))
		}
		if len(started) != fit {
			t.Errorf("%d answers are built at once, and %d fit", len(started), fit)
		}
	})
}
