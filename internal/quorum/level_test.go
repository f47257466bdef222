package quorum

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// upgraded is a world at level 1 whose members all support level 2. It returns the command that raises it.
func upgraded(t *testing.T) (*world, metadata.Command) {
	w := newWorld(t, 3)
	for member := range ids.Member(3) {
		register := registration(member + 1)
		register.Release = release.This()
		w.must(1, metadata.Command{Register: &register})
	}
	return w, metadata.Command{Raise: &metadata.Raise{To: 2, Nodes: w.at(1).State().Installs()}}
}

// stoppers counts the entries in the leader's log at which a node of level 1 would stop, since they are no JSON.
func (w *world) stoppers() int {
	stops := func(e *pb.Entry) bool {
		return e.GetType() == pb.EntryNormal && !isBlank(e) && !json.Valid(e.GetData())
	}
	first, _ := w.at(1).storage.FirstIndex()
	last, _ := w.at(1).storage.LastIndex()
	entries, err := w.at(1).storage.Entries(first, last+1, maxCommand)
	if err != nil {
		w.t.Fatal(err)
	}
	return len(slices.DeleteFunc(slices.Clone(entries), func(e *pb.Entry) bool { return !stops(e) }))
}

// The entry would close the way back, though the level has not risen.
func TestARaiseThatFailsStaysOutOfTheLog(t *testing.T) {
	for _, proposer := range []ids.Member{1, 2} {
		w, raise := upgraded(t)
		// The leader takes both in one turn, and has not even collected the first.
		w.at(1).Propose(w.nextID(), metadata.Command{Register: new(registration(3))})
		w.at(1).pursue()
		id := w.propose(proposer, raise)
		for len(w.network) > 0 {
			w.deliver(0, false)
		}
		outcome := w.outcome(id)
		if stoppers := w.stoppers(); outcome.Err == nil || stoppers > 0 {
			t.Errorf("proposed by member %d: the outcome is %v, and %d entries stop a node of level 1", proposer, outcome.Err, stoppers)
		}
	}
}

func TestACommandAboveTheLevelStaysOutOfTheLog(t *testing.T) {
	w, raise := upgraded(t)
	mark := metadata.Command{Mark: metadata.Marks{1: 7}}
	index := w.at(1).machine.index
	err := w.outcome(w.propose(2, mark)).Err
	if err == nil || !strings.Contains(err.Error(), "ebb upgrade finish") || w.at(1).machine.index != index {
		t.Errorf("got %v, and the log has grown by %d", err, w.at(1).machine.index-index)
	}
	w.must(2, raise)
	w.must(2, mark)
}

func TestAnEntryThatIsNotUnderstoodIsNeverSkipped(t *testing.T) {
	for data, fatal := range map[string]bool{
		`{"id":1,"command":{"teleport":{}}}`:                              true,
		`{"id":1,"command":{"reserve_producer_ids":{"count":1,"for":2}}}`: true,
		"3\n" + `{"id":1,"command":{}}`:                                   true,
		"2\n" + `{"id":1,"command":{"raise":{"to":3}}}`:                   true,
		`{"id":1,"command":{}}`:                                           false,
	} {
		m := machine{state: metadata.Found("test", registration(1))}
		_, err := m.apply(&pb.Entry{Index: new(uint64(2)), Data: []byte(data)})
		if (err != nil) != fatal {
			t.Errorf("%q: got %v", data, err)
		}
	}
}
