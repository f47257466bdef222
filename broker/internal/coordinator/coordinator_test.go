package coordinator

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/shard"
)

const session = 6 * time.Second

// member is who a request to the group "g" is from.
type member struct {
	id         string
	generation int32
}

func outsider() member { return member{generation: -1} }

func joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: 3, Group: "g", SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: []byte("wish")}},
	}
}

// enrol makes a stable group of one, and scribbles on each request as a reused buffer would.
func (n *node) enrol() member {
	n.t.Helper()
	join := joinRequest()
	wish := join.Protocols[0].Metadata
	answer := send[*kmsg.JoinGroupResponse](n, join)
	clear(wish)
	joined := <-answer
	n.expect("join", joined.ErrorCode, nil)

	assignment := []byte("work")
	synced := send[*kmsg.SyncGroupResponse](n, &kmsg.SyncGroupRequest{
		Group: "g", Generation: joined.Generation, MemberID: joined.MemberID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: assignment}},
	})
	clear(assignment)
	n.expect("sync", (<-synced).ErrorCode, nil)
	return member{joined.MemberID, joined.Generation}
}

func (n *node) heartbeat(m member) int16 {
	return (<-send[*kmsg.HeartbeatResponse](n, &kmsg.HeartbeatRequest{Group: "g", MemberID: m.id, Generation: m.generation})).ErrorCode
}

func commitRequest(group string, m member, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Version: 8, Group: group, MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "a", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}}},
	}
}

func (n *node) commit(m member, offset int64) <-chan *kmsg.OffsetCommitResponse {
	return send[*kmsg.OffsetCommitResponse](n, commitRequest("g", m, offset))
}

func outcome(answer <-chan *kmsg.OffsetCommitResponse) int16 {
	return (<-answer).Topics[0].Partitions[0].ErrorCode
}

func (n *node) fetch() <-chan *kmsg.OffsetFetchResponse {
	return send[*kmsg.OffsetFetchResponse](n, &kmsg.OffsetFetchRequest{
		Version: 1, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "a", Partitions: []int32{0}}},
	})
}

func (n *node) expectOffset(want int64) {
	n.t.Helper()
	if p := (<-n.fetch()).Topics[0].Partitions[0]; p.Offset != want || p.ErrorCode != 0 {
		n.t.Fatalf("offset %d with error %d, want %d", p.Offset, p.ErrorCode, want)
	}
}

func bubble(t *testing.T, test func(s *site, one, two *node)) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.nodes[1].expectOffset(-1)
		test(s, s.nodes[1], s.nodes[2])
	})
}

func TestNothingUncommittedIsShownAndWritesAreShared(t *testing.T) {
	bubble(t, func(s *site, one, _ *node) {
		unblock := s.block()
		first := one.commit(outsider(), 1)
		synctest.Wait()
		fetched := one.fetch()
		var last <-chan *kmsg.OffsetCommitResponse
		for offset := range int64(100) {
			last = one.commit(outsider(), offset)
		}
		if synctest.Wait(); len(first)+len(fetched)+len(last) > 0 {
			s.t.Fatal("answered before the write")
		}
		unblock()
		s.expect("commit", outcome(last), nil)
		one.expectOffset(99)
		if s.writes != 2 {
			s.t.Errorf("%d writes, want 2", s.writes)
		}
	})
}

func TestSuccessorServesBeforeItHasHeardOfItsElection(t *testing.T) {
	bubble(t, func(s *site, one, two *node) {
		m := one.enrol()
		s.expect("commit", outcome(one.commit(m, 7)), nil)
		s.expect("heartbeat at the wrong node", two.heartbeat(m), kerr.NotCoordinator)

		s.elect(2)
		one.catchUp()
		unblock := s.block()
		early, later := two.commit(m, 8), two.commit(m, 9)
		time.Sleep(shard.MaxHold / 2)
		unblock()
		s.expect("early commit", outcome(early), nil)
		s.expect("later commit", outcome(later), nil)
		two.expectOffset(9)
		s.expect("heartbeat", two.heartbeat(m), nil)
		s.expect("heartbeat at the old node", one.heartbeat(m), kerr.NotCoordinator)

		got := (<-send[*kmsg.DescribeGroupsResponse](two, &kmsg.DescribeGroupsRequest{Groups: []string{"g"}})).Groups[0].Members[0]
		if string(got.ProtocolMetadata) != "wish" || string(got.MemberAssignment) != "work" {
			s.t.Errorf("%+v", got)
		}
		left, _ := one.Groups(s.t.Context())
		taken, err := two.Groups(s.t.Context())
		if err != nil || len(left) != 0 || len(taken) != 1 || taken[0].State != "Stable" || taken[0].Reading.Committed("a", 0) != 9 {
			s.t.Errorf("groups: %v and %v, %v", left, taken, err)
		}
	})
}

func TestEndOfTenureAnswersEveryone(t *testing.T) {
	bubble(t, func(s *site, one, two *node) {
		m := one.enrol()
		parked := send[*kmsg.JoinGroupResponse](one, joinRequest())
		synctest.Wait()
		unblock := s.block()
		written := one.commit(m, 1)
		synctest.Wait()
		queued := one.commit(m, 2)
		s.elect(2)
		one.catchUp()
		s.expect("commit being written", outcome(written), kerr.NotCoordinator)
		s.expect("queued commit", outcome(queued), kerr.NotCoordinator)
		refused := <-parked
		s.expect("parked join", refused.ErrorCode, kerr.NotCoordinator)
		if refused.Protocol == nil {
			s.t.Error("a null protocol at a version that has none")
		}
		unblock()
		two.expectOffset(-1)
	})
}

func TestSlowLoadIsReportedAndTheRequestDropped(t *testing.T) {
	bubble(t, func(s *site, _, two *node) {
		s.elect(2)
		unblock := s.block()
		s.expect("commit", outcome(two.commit(outsider(), 1)), kerr.CoordinatorLoadInProgress)
		s.expect("fetch v1", (<-two.fetch()).Topics[0].Partitions[0].ErrorCode, kerr.CoordinatorLoadInProgress)
		s.expect("list", (<-send[*kmsg.ListGroupsResponse](two, &kmsg.ListGroupsRequest{})).ErrorCode, kerr.CoordinatorLoadInProgress)
		unblock()
		two.expectOffset(-1)
	})
}

func TestGroupOutlivesFailingWrites(t *testing.T) {
	bubble(t, func(s *site, one, _ *node) {
		m := one.enrol()
		s.fail(errors.New("too few replicas"))
		for range 6 {
			s.expect("commit", outcome(one.commit(m, 1)), kerr.CoordinatorNotAvailable)
			s.expect("heartbeat", one.heartbeat(m), nil)
			time.Sleep(session / 2)
		}
		s.fail(nil)
		time.Sleep(2 * shard.RetryDelay)
		s.expect("commit", outcome(one.commit(m, 2)), nil)
	})
}

func TestStalledWriteEndsNoSession(t *testing.T) {
	bubble(t, func(s *site, one, _ *node) {
		m := one.enrol()
		unblock := s.block()
		stalled := one.commit(m, 1)
		time.Sleep(3 * session)
		unblock()
		s.expect("commit", outcome(stalled), nil)
		time.Sleep(session - time.Second)
		s.expect("heartbeat", one.heartbeat(m), nil)
		time.Sleep(session + time.Second)
		s.expect("heartbeat after real silence", one.heartbeat(m), kerr.UnknownMemberID)
	})
}

func TestWaitingRequestsAreBounded(t *testing.T) {
	bubble(t, func(s *site, one, _ *node) {
		defer s.block()()
		one.commit(outsider(), 1)
		synctest.Wait()
		req := commitRequest("g", outsider(), 1)
		for range shard.MaxWaiting {
			one.Handle(context.Background(), Sender{}, req)
		}
		s.expect("commit", outcome(one.commit(outsider(), 1)), kerr.CoordinatorNotAvailable)
	})
}

func TestRequestsSpanPartitions(t *testing.T) {
	bubble(t, func(s *site, one, two *node) {
		fetch := &kmsg.OffsetFetchRequest{Version: 8}
		for i := range 20 {
			name := fmt.Sprint("group", i)
			s.expect("commit", outcome(send[*kmsg.OffsetCommitResponse](one, commitRequest(name, outsider(), int64(i)))), nil)
			fetch.Groups = append(fetch.Groups, kmsg.OffsetFetchRequestGroup{Group: name})
		}
		for i, g := range (<-send[*kmsg.OffsetFetchResponse](one, fetch)).Groups {
			if got := g.Topics[0].Partitions[0].Offset; got != int64(i) {
				s.t.Errorf("%s has offset %d at place %d", g.Group, got, i)
			}
		}
		deleted := <-send[*kmsg.DeleteGroupsResponse](one, &kmsg.DeleteGroupsRequest{Groups: []string{"none", "group3"}})
		s.expect("delete", deleted.Groups[0].ErrorCode, kerr.GroupIDNotFound)
		s.expect("delete", deleted.Groups[1].ErrorCode, nil)
		for n, want := range map[*node]int{one: 19, two: 0} {
			if got := <-send[*kmsg.ListGroupsResponse](n, &kmsg.ListGroupsRequest{}); len(got.Groups) != want || got.ErrorCode != 0 {
				s.t.Errorf("listed %d groups with error %d, want %d", len(got.Groups), got.ErrorCode, want)
			}
		}
	})
}

// A change here would lose the offsets of every existing cluster.
func TestPartitionOfAGroup(t *testing.T) {
	c := newCoordinator(Config{}, nil)
	for name, want := range map[string]int32{"": 0, "a": 1, "orders": 3, "polygenelubricants": 0, "🌊": 6} {
		if got := c.shards.Of(name).Name(); got != fmt.Sprint("__consumer_offsets/", want) {
			t.Errorf("%q is in partition %s, want %d", name, got, want)
		}
	}
}
