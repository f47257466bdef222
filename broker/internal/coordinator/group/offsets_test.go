package group

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/record"
)

func TestCommitKeepsEpochAndMetadataAcrossAMove(t *testing.T) {
	w, leader, _ := pair(t, "", "")
	leader.commit("a", 41, nil)
	leader.commit("a", 42, nil)
	w.compact()
	w.move()
	if p := w.fetch("a"); p.Offset != 42 || p.LeaderEpoch != 7 || *p.Metadata != "note" {
		t.Errorf("%+v", p)
	}
	if p := w.fetch("b"); p.Offset != -1 || p.LeaderEpoch != -1 || *p.Metadata != "" || p.ErrorCode != 0 {
		t.Errorf("without a commit: %+v", p)
	}
	if all := w.m.Fetch(kmsg.OffsetFetchRequestGroup{Group: "g"}); len(all.Topics) != 1 {
		t.Errorf("null topics ask for all, got %+v", all)
	}
	if none := w.m.Fetch(kmsg.OffsetFetchRequestGroup{Group: "g", Topics: []kmsg.OffsetFetchRequestGroupTopic{}}); len(none.Topics) != 0 {
		t.Errorf("empty topics ask for none, got %+v", none)
	}
}

func TestRefusedCommitsLeaveNoTrace(t *testing.T) {
	type request = kmsg.OffsetCommitRequest
	long := strings.Repeat("m", maxOffsetMetadata+1)
	for name, tc := range map[string]struct {
		change func(*request)
		want   *kerr.Error
	}{
		"no such topic":      {func(r *request) { r.Topics[0].Topic = "c" }, kerr.UnknownTopicOrPartition},
		"no such partition":  {func(r *request) { r.Topics[0].Partitions[0].Partition = 4 }, kerr.UnknownTopicOrPartition},
		"negative partition": {func(r *request) { r.Topics[0].Partitions[0].Partition = -1 }, kerr.UnknownTopicOrPartition},
		"long metadata":      {func(r *request) { r.Topics[0].Partitions[0].Metadata = &long }, kerr.OffsetMetadataTooLarge},
		"no such group":      {func(r *request) { r.Generation = 1 }, kerr.IllegalGeneration},
		"no such group, v9":  {func(r *request) { r.Generation, r.Version = 1, 9 }, kerr.GroupIDNotFound},
	} {
		w := newWorld(t)
		req := w.outsider().commitRequest("a", 1)
		tc.change(req)
		w.expect(name, w.sendCommit(req), tc.want)
		w.expectState("Dead", 0)
		if len(w.log) > 0 {
			t.Errorf("%s: a record was written", name)
		}
	}
}

func TestOffsetsOfADeletedTopicAreNotInherited(t *testing.T) {
	w := newWorld(t)
	c := w.outsider()
	c.commit("a", 5, nil)
	c.commit("b", 6, nil)
	w.topics["a"] = ids.Topic{3}
	if got := w.m.Summaries()[0].Reading; len(got.Topics()) != 1 || got.Committed("b", 0) != 6 {
		t.Errorf("summary: %+v", got)
	}
	w.move()
	w.expectOffset("a", -1)

	delete(w.topics, "b")
	w.deleted = []ids.Topic{{1}, {2}}
	w.pass(2 * sweepInterval)
	if w.compact(); len(w.log) > 0 {
		t.Errorf("%d records outlive the topics", len(w.log))
	}
}

func TestOffsetsExpire(t *testing.T) {
	w := newWorld(t)
	c := w.consumer("")
	c.req.SessionTimeoutMillis = int32(maxSessionTimeout.Milliseconds())
	w.form(c)
	c.commit("a", 1, nil)
	c.commit("b", 2, nil)
	stay := func(d time.Duration) {
		for range d / sweepInterval {
			c.heartbeat(nil)
			w.pass(sweepInterval)
		}
	}
	stay(offsetRetention - sweepInterval)
	w.expectOffset("b", 2)
	stay(2 * sweepInterval)
	w.expectOffset("b", -1) // no one subscribes to it
	w.expectOffset("a", 1)

	c.leave()
	w.pass(offsetRetention / 2)
	w.move() // which must not start the week afresh
	w.pass(offsetRetention/2 - time.Second)
	w.expectOffset("a", 1)
	w.pass(sweepInterval)
	w.expectState("Dead", 0)
	if w.compact(); len(w.log) > 0 {
		t.Errorf("%d records outlive the group", len(w.log))
	}
}

func TestOutsidersOffsetsExpireOneByOne(t *testing.T) {
	w := newWorld(t)
	c := w.outsider()
	c.commit("a", 1, nil)
	w.pass(time.Hour)
	c.commit("b", 2, nil)
	w.pass(offsetRetention - time.Hour + sweepInterval)
	w.expectOffset("a", -1)
	w.expectOffset("b", 2)
}

func TestRetentionAskedByAnOldClient(t *testing.T) {
	w := newWorld(t)
	for topic, retention := range map[string]int64{"a": time.Hour.Milliseconds(), "b": math.MaxInt64} {
		req := w.outsider().commitRequest(topic, 1)
		req.Version, req.RetentionTimeMillis = 2, retention
		w.expect("commit", w.sendCommit(req), nil)
	}
	w.move()
	w.pass(time.Hour + sweepInterval)
	w.expectOffset("a", -1)
	w.pass(offsetRetention)
	w.expectOffset("b", 1)
}

func TestDeleteOffsetsAndGroup(t *testing.T) {
	w, leader, follower := pair(t, "", "")
	leader.commit("a", 1, nil)
	leader.commit("b", 2, nil)
	for topic, want := range map[string]*kerr.Error{"a": kerr.GroupSubscribedToTopic, "b": nil, "c": kerr.UnknownTopicOrPartition} {
		resp := w.m.DeleteOffsets(&kmsg.OffsetDeleteRequest{Group: "g", Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
		}})
		w.expect("delete offset of "+topic, resp.Topics[0].Partitions[0].ErrorCode, want)
	}
	w.expect("delete", w.m.Delete("g").ErrorCode, kerr.NonEmptyGroup)
	w.move()
	w.expectOffset("a", 1)
	w.expectOffset("b", -1)

	leader.leave()
	follower.leave()
	w.expect("delete", w.m.Delete("g").ErrorCode, nil)
	w.expect("delete again", w.m.Delete("g").ErrorCode, kerr.GroupIDNotFound)
	w.move()
	w.expectState("Dead", 0)
}

func TestCommitRightAfterADeleteSurvives(t *testing.T) {
	w := newWorld(t)
	w.outsider().commit("a", 1, nil)
	w.m.Delete("g") // and no flush between the two
	w.outsider().commit("b", 2, nil)
	w.move()
	w.expectOffset("a", -1)
	w.expectOffset("b", 2)
}

func TestListFilters(t *testing.T) {
	w, _, _ := pair(t, "", "")
	for _, tc := range []struct {
		req  kmsg.ListGroupsRequest
		want int
	}{
		{kmsg.ListGroupsRequest{}, 1},
		{kmsg.ListGroupsRequest{StatesFilter: []string{"Empty", "STABLE"}, TypesFilter: []string{"Classic"}}, 1},
		{kmsg.ListGroupsRequest{StatesFilter: []string{"Empty"}}, 0},
		{kmsg.ListGroupsRequest{TypesFilter: []string{"consumer"}}, 0},
	} {
		if got := w.m.List(&tc.req); len(got) != tc.want {
			t.Errorf("%+v listed %+v", tc.req, got)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	w, _, _ := pair(t, "", "")
	good := w.log[0]
	for _, r := range []record.Record{{Key: []byte{0, 3}, Value: good.Value}, {Key: good.Key, Value: []byte{0, 5}}} {
		if err := New(w).Replay(r); err == nil || !strings.Contains(err.Error(), "newer") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzReplay(f *testing.F) {
	w := newWorld(f)
	c := w.consumer("one")
	w.form(c)
	c.commit("a", 1, nil)
	for _, r := range w.log {
		f.Add(r.Key, r.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		w := newWorld(t)
		if w.m.Replay(record.Record{Key: key, Value: value}) == nil {
			w.m.Start(w.now, 1)
			w.pass(time.Hour)
		}
	})
}

func TestOffsetsAreKeptForAsLongAsTheClusterSays(t *testing.T) {
	w := newWorld(t)
	w.retention = math.MaxInt64
	w.outsider().commit("a", 3, nil)
	w.move()
	w.pass(2 * offsetRetention)
	w.expectOffset("a", 3)
	w.retention = time.Hour
	w.pass(sweepInterval)
	w.expectOffset("a", -1)
}
