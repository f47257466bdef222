package coordinator

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/internal/record"
)

func (n *node) describe() kmsg.DescribeGroupsResponseGroup {
	return (<-send[*kmsg.DescribeGroupsResponse](n, &kmsg.DescribeGroupsRequest{Groups: []string{"g"}})).Groups[0]
}

// withoutWrites runs a test once with writes that fail and once with writes that hang. Each has begun with a commit of 8 over one of 7.
func withoutWrites(t *testing.T, test func(s *site, one *node)) {
	for _, hang := range []bool{false, true} {
		bubble(t, func(s *site, one, _ *node) {
			s.expect("commit", outcome(one.commit(outsider(), 7)), nil)
			if hang {
				defer s.block()()
			} else {
				s.fail(errors.New("the disk is full"))
			}
			one.commit(outsider(), 8)
			test(s, one)
		})
	}
}

func TestOffsetFetchIsAnsweredFromWhatIsCommitted(t *testing.T) {
	withoutWrites(t, func(s *site, one *node) {
		one.expectOffset(7)
		refused := one.commit(outsider(), 9)
		one.expectOffset(7)
		if groups, err := one.Groups(s.t.Context()); err != nil || groups[0].Reading.Committed("a", 0) != 7 {
			s.t.Errorf("summaries: %v, %v", groups, err)
		}
		s.expect("a commit, in the end", outcome(refused), kerr.CoordinatorNotAvailable)
		one.expectOffset(7)
	})
}

func TestOffsetFetchShowsTheCommitBeforeIt(t *testing.T) {
	bubble(t, func(s *site, one, _ *node) {
		unblock := s.block()
		one.commit(outsider(), 7)
		synctest.Wait()
		fetched := one.fetch()
		unblock()
		if got := (<-fetched).Topics[0].Partitions[0].Offset; got != 7 {
			s.t.Errorf("offset %d, want 7", got)
		}
	})
}

func TestNewGroupReadsWhileItsPartitionTakesNoWrites(t *testing.T) {
	withoutWrites(t, func(s *site, one *node) {
		began := time.Now()
		m := one.enrol()
		one.expectOffset(7)
		s.expect("heartbeat", one.heartbeat(m), nil)
		if described := one.describe(); described.State != "Stable" || time.Since(began) > 2*shard.Stall {
			s.t.Errorf("after %v: %+v", time.Since(began), described)
		}

		// The next consumer takes over from one that has crashed.
		next := one.enrol()
		s.expect("heartbeat", one.heartbeat(next), nil)
		s.expect("heartbeat of the crashed one", one.heartbeat(m), kerr.UnknownMemberID)
	})
}

func TestStaticMemberGetsNoSecondIDThatIsNotStored(t *testing.T) {
	withoutWrites(t, func(s *site, one *node) {
		join := joinRequest()
		join.Version, join.InstanceID = 5, new("instance")
		s.expect("first join", (<-send[*kmsg.JoinGroupResponse](one, join)).ErrorCode, nil)
		s.expect("join after a restart", (<-send[*kmsg.JoinGroupResponse](one, join)).ErrorCode, kerr.CoordinatorNotAvailable)
	})
}

func TestDeposedCoordinatorAnswersNothing(t *testing.T) {
	bubble(t, func(s *site, one, _ *node) {
		m := one.enrol()
		s.expect("commit", outcome(one.commit(m, 7)), nil)
		s.mu.Lock()
		s.deposed = true
		s.mu.Unlock()
		s.expect("fetch", (<-one.fetch()).Topics[0].Partitions[0].ErrorCode, kerr.NotCoordinator)
		s.expect("heartbeat", one.heartbeat(m), kerr.NotCoordinator)
		s.expect("describe", one.describe().ErrorCode, kerr.NotCoordinator)
		s.expect("list", (<-send[*kmsg.ListGroupsResponse](one, &kmsg.ListGroupsRequest{})).ErrorCode, kerr.CoordinatorLoadInProgress)
		sync := &kmsg.SyncGroupRequest{Group: "g", MemberID: m.id, Generation: m.generation}
		s.expect("sync", (<-send[*kmsg.SyncGroupResponse](one, sync)).ErrorCode, kerr.NotCoordinator)
		s.expect("commit of a member that it does not know", outcome(one.commit(member{"new", 2}, 8)), kerr.NotCoordinator)
		if groups, err := one.Groups(s.t.Context()); len(groups) > 0 || err == nil {
			s.t.Errorf("summaries: %v, %v", groups, err)
		}
	})
}

func TestSyncAndHeartbeatAreNeverToldOfALoad(t *testing.T) {
	bubble(t, func(s *site, one, two *node) {
		m := one.enrol()
		s.elect(2)
		defer s.block()()
		s.expect("heartbeat", two.heartbeat(m), kerr.CoordinatorNotAvailable)
		sync := &kmsg.SyncGroupRequest{Group: "g", MemberID: m.id, Generation: m.generation}
		s.expect("sync", (<-send[*kmsg.SyncGroupResponse](two, sync)).ErrorCode, kerr.CoordinatorNotAvailable)
	})
}

func TestLogThatCannotBeLoadedIsNamed(t *testing.T) {
	bubble(t, func(s *site, one, two *node) {
		s.mu.Lock()
		s.logs[3] = []record.Record{{Key: []byte{0, 9}}}
		s.mu.Unlock()
		s.elect(2)
		two.catchUp()
		synctest.Wait()
		if notices := two.notices.List(); len(notices) != 1 || !strings.Contains(notices[0].What, "__consumer_offsets/3") {
			s.t.Errorf("notices: %v", notices)
		}
		s.elect(1)
		one.catchUp()
		two.catchUp()
		time.Sleep(shard.MaxHold)
		if notices := two.notices.List(); len(notices) > 0 {
			s.t.Errorf("on a node that no longer leads: %v", notices)
		}
	})
}

func TestPanicUnderTheLockStopsTheNode(t *testing.T) {
	bubble(t, func(s *site, one, _ *node) {
		halfDone := func(m *group.Machine, now time.Time) *kerr.Error {
			m.Commit(now, commitRequest("g", outsider(), 7))
			panic("half done")
		}
		wait := shard.Ask(s.t.Context(), one.shards.Of("g"), shard.AfterCommit, halfDone, func(err *kerr.Error) *kerr.Error { return err })
		if err := wait(); err == nil || len(one.failed) != 1 || !strings.Contains((<-one.failed).Error(), "half done") {
			s.t.Fatalf("the request got %v, and the node goes on", err)
		}
		s.expect("fetch", (<-one.fetch()).Topics[0].Partitions[0].ErrorCode, kerr.NotCoordinator)
		time.Sleep(time.Hour)
		if s.writes > 0 {
			s.t.Error("the half of a change was written")
		}
	})
}
