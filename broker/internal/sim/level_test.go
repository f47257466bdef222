package sim

import (
	"bytes"
	"encoding/json"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/internal/release"
)

// upgradeProgress is what the checks of the level remember, and the operator's mood.
type upgradeProgress struct {
	// determined means that the operator needs the finish, and takes no more steps back.
	determined bool
	// raises are the proposals of the operator's finishes.
	raises map[quorum.RequestID]bool
	// raiseLogged means that a Raise has been in some log.
	raiseLogged bool
	// levels has the level after each entry that has been in a log, committed or not.
	levels map[entryID]release.Level
}

// entryID names an entry, and with it all entries before it.
type entryID struct{ term, index uint64 }

func idOf(entry *pb.Entry) entryID { return entryID{entry.GetTerm(), entry.GetIndex()} }

// proposal is the part of an entry that the checks read.
type proposal struct {
	ID      quorum.RequestID `json:"id"`
	Command metadata.Command `json:"command"`
}

// openEntry returns an empty proposal for a blank entry, and for a change of seats.
func (w *world) openEntry(entry *pb.Entry) (opened proposal) {
	start := bytes.IndexByte(entry.GetData(), '{')
	if entry.GetType() == pb.EntryNormal && start >= 0 {
		w.must(json.Unmarshal(entry.GetData()[start:], &opened))
	}
	return opened
}

// checkLog looks at the latest entries of a machine's metadata log. An older release could meet any of them, committed or not.
func (m *machine) checkLog(latest int) {
	w, entries := m.w, m.metadata.Entries
	if !w.upgrading {
		return
	}
	for i := len(entries) - latest; i < len(entries); i++ {
		if _, checked := w.levels[idOf(entries[i])]; !checked {
			w.levels[idOf(entries[i])] = m.checkEntry(i)
		}
	}
}

// checkEntry returns the level after the entry at a place in the log.
func (m *machine) checkEntry(i int) release.Level {
	w, entry := m.w, m.metadata.Entries[i]
	level, opened := m.levelBefore(i), w.openEntry(entry)
	if needs := opened.Command.Needs(); !level.Has(needs) {
		w.fail("no log holds an entry that its level lacks", "node %d has %s at level %d", m.id, entry.GetData(), level)
	}
	if opened.Command.Raise == nil {
		return level
	}
	w.tell("node %d logs a Raise at #%d in term %d", m.id, entry.GetIndex(), entry.GetTerm())
	w.raiseLogged = true
	if !w.raises[opened.ID] {
		w.fail("the level rises only by a finish", "node %d has %s", m.id, entry.GetData())
	}
	after := m.replay(i + 1)
	if after.Level != level+1 {
		w.fail("a Raise is in a log only if it succeeds", "node %d goes from level %d to %d at #%d", m.id, level, after.Level, entry.GetIndex())
	}
	w.checkMembers("a Raise finds no node on the older release", after)
	return after.Level
}

func (m *machine) levelBefore(i int) release.Level {
	if i == 0 {
		return m.replay(0).Level
	}
	return m.w.levels[idOf(m.metadata.Entries[i-1])]
}

// replay returns the state that so many entries of the log would lead to if they were committed.
func (m *machine) replay(entries int) *metadata.State {
	stored := m.metadata
	stored.Entries = stored.Entries[:entries]
	commit := stored.Snapshot.GetMetadata().GetIndex() + uint64(entries)
	stored.HardState = &pb.HardState{Term: new(stored.HardState.GetTerm()), Commit: &commit}
	core, err := quorum.NewCore(m.member, stored, m.logger())
	m.w.must(err)
	return core.State()
}

// checkMembers goes by the addresses, which name the true releases. The metadata's own word is what is being tested.
func (w *world) checkMembers(check string, state *metadata.State) {
	for _, n := range state.Members() {
		if n.Address == older.Version && !older.Supports(state.Level) {
			w.fail(check, "node %d, in run %d, at level %d", n.ID, n.Incarnation, state.Level)
		}
	}
}

// checkLevel looks at the step from an earlier state to the latest.
func (w *world) checkLevel(old *metadata.State) {
	state := w.truth
	switch {
	case !w.upgrading:
		return
	case state.Level < old.Level:
		w.fail("the level never falls", "from %d to %d at #%d", old.Level, state.Level, state.Index)
	case state.Level > old.Level && !w.raiseLogged:
		w.fail("the level rises only by a finish", "from %d to %d at #%d", old.Level, state.Level, state.Index)
	case state.Level > old.Level:
		w.tell("  #%d level %d", state.Index, state.Level)
		w.counts[finishes]++
		w.determined = w.healing
	}
	w.checkMembers("the older release is never a member after the finish", state)
	for _, n := range state.Members() {
		if was := old.Node(n.ID); was != nil && was.Address == newer.Version && n.Address == older.Version {
			w.counts[waysBack]++
		}
	}
}

// checkRecoveredLevel allows the one fall of the level: a finish is lost like any other change that no survivor has applied.
func (w *world) checkRecoveredLevel(old *metadata.State, s survey) {
	state := w.truth
	clear(w.levels)
	switch {
	case state.Level >= old.Level:
		w.checkLevel(old)
	case state.Level < s.level:
		w.fail("a recovery keeps the level of each node that answers", "it goes from %d to %d", s.level, state.Level)
	default:
		w.tell("  recovered: the level falls to %d", state.Level)
		w.counts[lostFinishes]++
	}
}
