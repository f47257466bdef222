package protocol

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// This file has the commands that only look, and the words in which scenarios print things.

func playShow(s *scenario, a *args) {
	s.say("metadata: %s", describePartition(s.partition()))
	if s.slowQuorum || len(s.waiting) > 0 {
		s.say("proposals that wait: %v", s.waiting)
	}
	nodes := a.nodes()
	if nodes == nil {
		nodes = metadata.Nodes{1, 2, 3, 4}.That(func(n ids.Node) bool { return s.log(n) != nil })
	}
	for _, n := range nodes {
		s.say("node %d: %s", n, s.describeLog(n))
	}
}

func playRecords(s *scenario, a *args) {
	n := a.node()
	s.say("node %d has records at %v", n, s.offsetsHeld(n))
}

func playLogs(s *scenario, a *args) {
	id := a.node()
	names := func(logs []ids.Partition) (names []string) {
		for _, log := range logs {
			if log == s.id {
				names = append(names, "ours")
			} else {
				names = append(names, "unknown")
			}
		}
		slices.Sort(names)
		return names
	}
	n := s.nodes[id]
	s.say("node %d: on disk %v, strays %v, in doubt %v", id, names(n.storage.Partitions()), names(n.Strays()), names(n.Doubted()))
}

func playObstacle(s *scenario, a *args) {
	kinds := map[ObstacleKind]string{
		HandoverHeld:    "HandoverHeld",
		BehindStore:     "BehindStore",
		DiskStalled:     "DiskStalled",
		FollowerAbsent:  "FollowerAbsent",
		FollowerStalled: "FollowerStalled",
	}
	n := a.node()
	o := s.replica(n).Obstacle()
	if o == (Obstacle{}) {
		s.say("node %d names no obstacle", n)
	} else {
		s.say("node %d names %s at node %d", n, kinds[o.Kind], o.Node)
	}
}

// words collects the parts of a description that apply.
type words []string

func (w *words) addIf(applies bool, format string, args ...any) {
	if applies {
		*w = append(*w, fmt.Sprintf(format, args...))
	}
}

func (w words) String() string { return strings.Join(w, " ") }

func describePartition(p *metadata.Partition) string {
	if p == nil {
		return "deleted"
	}
	w := words{fmt.Sprintf("leader=%d", p.Leader)}
	if p.Leader == ids.NoNode {
		w = words{"leader=none"}
	}
	w = append(w, fmt.Sprintf("epoch=%d in-sync=%v", p.Epoch, p.ISR))
	w.addIf(len(p.ELR) > 0, "eligible=%v", p.ELR)
	w.addIf(len(p.Restarted) > 0, "restarted=%v", p.Restarted)
	w.addIf(!slices.Equal(p.Replicas, metadata.Nodes{1, 2, 3}), "replicas=%v", p.Replicas)
	return w.String()
}

// describeLog writes each epoch as EPOCH@START. A log whose reset is not synced yet has synced=-1.
func (s *stage) describeLog(n ids.Node) string {
	l := s.log(n)
	if l == nil {
		return "no log"
	}
	var epochs words
	for _, e := range l.epochs {
		epochs = append(epochs, fmt.Sprintf("%d@%d", e.Epoch, e.Start))
	}
	b := l.bounds
	w := words{fmt.Sprintf("end=%d synced=%d committed=%d epochs=[%v]", b.End, b.Durable, b.Committed, epochs)}
	w.addIf(b.Start != 0, "start=%d", b.Start)
	w.addIf(b.Purged != 0, "purged=%d", b.Purged)
	w.addIf(l.damaged, "damaged")
	r := s.replica(n)
	w.addIf(r != nil && r.Status().Forked, "forked")
	return w.String()
}

func describeOffsets(from, next ids.Offset) string {
	switch next - from {
	case 0:
		return "no records"
	case 1:
		return fmt.Sprintf("offset %d", from)
	}
	return fmt.Sprintf("offsets %d-%d", from, next-1)
}

func (p packet) String() string {
	return fmt.Sprintf("%d->%d %s, session %d", p.from, p.link.Peer, describeMessage(p.Message), p.Token)
}

func describeMessage(m Message) string {
	switch m.Kind {
	case Follow:
		return fmt.Sprintf("Follow end=%d synced=%d", m.End, m.Durable)
	case Ack:
		if m.HasReaders {
			return fmt.Sprintf("Ack synced=%d with readers", m.Durable)
		}
		return fmt.Sprintf("Ack synced=%d", m.Durable)
	case Data:
		return fmt.Sprintf("Data %s committed=%d", describeOffsets(m.Chunk.From, m.Chunk.Next), m.Committed)
	case Diverged:
		return fmt.Sprintf("Diverged epoch=%d end=%d", m.LastEpoch, m.End)
	case Restart:
		return fmt.Sprintf("Restart start=%d purged=%d", m.Checkpoint.Start, m.Checkpoint.Purged)
	}
	return fmt.Sprintf("kind %d", m.Kind)
}

func describeProposal(c metadata.Command) string {
	var w words
	w.addIf(c.Damaged != nil, "its copy is damaged")
	if len(c.Alter) > 1 {
		return fmt.Sprintf("changes to %d partitions", len(c.Alter))
	}
	for _, alter := range c.Alter {
		var added metadata.Nodes
		for _, p := range alter.Add {
			added = append(added, p.Node)
		}
		w.addIf(len(added) > 0, "add %v", added)
		w.addIf(len(alter.Drop) > 0, "drop %v", alter.Drop)
		if alter.Successor != nil {
			w = append(w, fmt.Sprintf("hand over to %d", alter.Successor.Node))
		}
	}
	return w.String()
}

func describeOutcome(done bool, err error) string {
	switch {
	case !done:
		return "waits"
	case err != nil:
		return "gets " + describeError(err)
	}
	return "is acknowledged"
}

// describeError names an error as the code does, so that a scenario does not depend on its wording.
func describeError(err error) string {
	for _, known := range []struct {
		err  error
		name string
	}{
		{nil, "ok"},
		{ErrUnconfirmed, "ErrUnconfirmed"}, // It is an ErrNotLeader too, and so comes first.
		{ErrOutOfTouch, "ErrOutOfTouch"},   // So is this.
		{ErrNotLeader, "ErrNotLeader"},
		{ErrTakingOver, "ErrTakingOver"},
		{ErrHeld, "ErrHeld"},
		{ErrFull, "ErrFull"},
		{ErrNotEnoughReplicas, "ErrNotEnoughReplicas"},
		{ErrOffsetNotAvailable, "ErrOffsetNotAvailable"},
		{ErrUnknownOutcome, "ErrUnknownOutcome"},
		{ErrForkedFromStore, "ErrForkedFromStore"},
	} {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	return err.Error()
}
