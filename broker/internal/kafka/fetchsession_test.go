package kafka_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/record"
)

// fetcher is a consumer's side of a fetch session.
type fetcher struct {
	*kafkatest.Conn
	id, epoch int32
}

// inSession makes a request the session's next.
func (f *fetcher) inSession(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	req.SessionID, req.SessionEpoch = f.id, f.epoch
	f.epoch++
	return req
}

// expect sends a request that does not wait.
func (f *fetcher) expect(req *kmsg.FetchRequest, want string) {
	f.T.Helper()
	req.MaxWaitMillis = 0
	f.Send(f.inSession(req))
	f.expectAnswer(req, want)
}

func (f *fetcher) expectAnswer(req *kmsg.FetchRequest, want string) {
	f.T.Helper()
	resp := kafkatest.Receive[*kmsg.FetchResponse](f.Conn, req)
	f.id = resp.SessionID
	if got := describeFetched(resp); got != want || f.id == 0 {
		f.T.Fatalf("request %d of session %d lists %q with code %d, want %q", req.SessionEpoch, f.id, got, resp.ErrorCode, want)
	}
}

// describeFetched writes each partition as INDEX:START-STABLE-HIGHWATERMARK+BATCHES, or with its error or referral.
func describeFetched(resp *kmsg.FetchResponse) string {
	var all []string
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			batches := 0
			for range record.Batches(p.RecordBatches).All() {
				batches++
			}
			text := fmt.Sprintf("%d-%d-%d+%d", p.LogStartOffset, p.LastStableOffset, p.HighWatermark, batches)
			if p.ErrorCode != 0 {
				text = kerr.TypedErrorForCode(p.ErrorCode).Message
			} else if p.PreferredReadReplica >= 0 {
				text = fmt.Sprintf("node%d+%d", p.PreferredReadReplica, batches)
			}
			all = append(all, fmt.Sprintf("%d:%s", p.Partition, text))
		}
	}
	return strings.Join(all, " ")
}

func writeTo(c *kafkatest.Conn, topic kafkatest.Topic, partitions ...int32) {
	c.T.Helper()
	for _, partition := range partitions {
		kafkatest.WantCode(c.T, "write", c.Produce(topic.Produce(partition, kafkatest.BatchOf(100))).ErrorCode, nil)
	}
}

func TestASessionListsOnlyNews(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic, f := c.Create("t", nil, []int32{1}, []int32{1}, []int32{1}), &fetcher{Conn: c.Another()}
	f.expect(topic.Fetch(0, 0, 1, 2), "0:0-0-0+0 1:0-0-0+0 2:0-0-0+0")
	f.expect(topic.Fetch(0), "")

	parked := f.inSession(topic.Fetch(0))
	parked.MinBytes = int32(2 * len(kafkatest.BatchOf(100)))
	f.Send(parked)
	writeTo(c, topic, 1, 2)
	f.expectAnswer(parked, "1:0-1-1+1 2:0-1-1+1")
	// Only the client moves an offset.
	f.expect(topic.Fetch(1, 1), "2:0-1-1+1")
	f.expect(topic.Fetch(1, 2), "")

	kafkatest.Ask[*kmsg.DeleteRecordsResponse](c, &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: 1, Offset: 1}},
	}}})
	f.expect(topic.Fetch(0), "1:1-1-1+0")
	f.expect(topic.Fetch(0, 1), "1:OFFSET_OUT_OF_RANGE")
	f.expect(topic.Fetch(0), "1:OFFSET_OUT_OF_RANGE")
	f.expect(topic.Fetch(1, 1), "1:1-1-1+0")

	// The number of a forgotten partition's watch goes to the next, and its news must not.
	writeTo(c, topic, 0)
	forget := topic.Fetch(0)
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: topic.ID, Partitions: []int32{0}}}
	f.expect(forget, "")
	writeTo(c, topic, 0, 1)
	f.expect(topic.Fetch(0), "1:1-2-2+1")
	f.expect(topic.Fetch(2, 1, 0), "0:0-2-2+0")

	kafkatest.Ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}})
	parked = f.inSession(topic.Fetch(0))
	if got := f.Fetch(parked); got[0].ErrorCode == 0 {
		t.Errorf("once the topic was deleted: %+v", got)
	}
}

func TestASessionThatHasShrunkStillHearsNews(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic, f := c.Create("t", nil, []int32{1}, []int32{1}, []int32{1}, []int32{1}), &fetcher{Conn: c.Another()}
	f.expect(topic.Fetch(0, 0, 1, 2, 3), "0:0-0-0+0 1:0-0-0+0 2:0-0-0+0 3:0-0-0+0")
	forget := topic.Fetch(0)
	forget.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{TopicID: topic.ID, Partitions: []int32{0, 1, 2}}}
	f.expect(forget, "")
	writeTo(c, topic, 0, 3)
	f.expect(topic.Fetch(0), "3:0-1-1+1")
}

func TestNoPartitionOfASessionStarves(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic, f := c.Create("t", nil, []int32{1}, []int32{1}, []int32{1}), &fetcher{Conn: c}
	writeTo(c, topic, 0, 0, 1, 1, 2, 2)
	oneBatch := func(req *kmsg.FetchRequest) *kmsg.FetchRequest {
		req.MaxBytes = 1
		return req
	}
	f.expect(oneBatch(topic.Fetch(0, 0, 1, 2)), "0:0-2-2+1 1:0-2-2+0 2:0-2-2+0")
	f.expect(oneBatch(topic.Fetch(1, 0)), "1:0-2-2+1")
	f.expect(oneBatch(topic.Fetch(1, 1)), "2:0-2-2+1")
	f.expect(oneBatch(topic.Fetch(1, 2)), "0:0-2-2+1")
}

func TestASessionIsOneUsersAndKeepsNoRights(t *testing.T) {
	admin, c := startSecured(t)
	topic := c.Create("t", nil, []int32{1})
	noError(t, admin.CreateUser(t.Context(), "ann", password, false))
	noError(t, admin.AddACLs(t.Context(), annMay("read topic t")))
	ann := &fetcher{Conn: loggedInAs(c.Another(), "ann")}
	ann.expect(topic.Fetch(0, 0), "0:0-0-0+0")

	for epoch, want := range map[int32]*kerr.Error{1: kerr.FetchSessionIDNotFound, -1: nil} {
		others := topic.Fetch(0)
		others.SessionID, others.SessionEpoch = ann.id, epoch
		kafkatest.WantCode(t, "another user", kafkatest.Ask[*kmsg.FetchResponse](c, others).ErrorCode, want)
	}
	ann.Conn = loggedInAs(c.Another(), "ann")
	ann.expect(topic.Fetch(0), "")

	_, err := admin.RemoveACLs(t.Context(), annMay("read topic t"))
	noError(t, err)
	ann.expect(topic.Fetch(0), "0:TOPIC_AUTHORIZATION_FAILED")
	writeTo(c, topic, 0)
	ann.expect(topic.Fetch(0), "0:TOPIC_AUTHORIZATION_FAILED")
	noError(t, admin.AddACLs(t.Context(), annMay("read topic t")))
	ann.expect(topic.Fetch(0), "0:0-1-1+1")
}

func TestASessionHearsOfAHandover(t *testing.T) {
	p := newPlanned(t)
	f := &fetcher{Conn: p.dial(2, "admin")}
	f.expect(p.topic.Fetch(0, 0), "0:0-0-0+0")
	parked := f.inSession(p.topic.Fetch(0))
	f.Send(parked)
	p.maintain(2, true)
	f.expectAnswer(parked, "0:NOT_LEADER_FOR_PARTITION")
}

func TestASessionHearsThatItsNodeIsCutOff(t *testing.T) {
	p := newPlanned(t)
	f := &fetcher{Conn: p.dial(2, "admin")}
	f.expect(p.topic.Fetch(0, 0), "0:0-0-0+0")
	noError(t, p.nodes[1].Close())
	noError(t, p.nodes[3].Close())
	awaitFetched(t, "0:NOT_LEADER_FOR_PARTITION", func() *kmsg.FetchResponse {
		req := f.inSession(p.topic.Fetch(0))
		req.MaxWaitMillis = 0
		return kafkatest.Ask[*kmsg.FetchResponse](f.Conn, req)
	})
}
