package drain

import (
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// patience is how long a step that takes milliseconds may take before it is a blocker.
const patience = 3 * time.Second

// sources are the replicas that a copy can come from, the best first. That is the one that leaves,
// whose disk has the least else to do. The leader comes last.
func (v View) sources(p *metadata.Partition) metadata.Nodes {
	sound := v.proven(p)
	return p.Removing().Within(sound).With(sound.Without(p.Leader)...).With(sound...)
}

// obstacle says what keeps a copy from being ordered at all.
func (v View) obstacle(c copying) (problem.Cause, bool) {
	switch {
	case c.Leader == ids.NoNode:
		return problem.Leaderless(v.State, c.Partition), true
	case !v.alive(c.to) && c.ELR.Has(c.to):
		return problem.Cause{
			Code:   api.ReceiverStalled,
			What:   fmt.Sprintf("the receiver, node %d, %s, and is not replaced because too few others have every record", c.to, v.absence(c.to)),
			Remedy: fmt.Sprintf("start or wake node %d; if it will not return, run `ebb node remove %[1]d`", c.to),
		}, true
	case !v.alive(c.to):
		return problem.Cause{
			Code: api.ReceiverStalled,
			What: fmt.Sprintf("the receiver, node %d, %s", c.to, v.absence(c.to)),
			Remedy: fmt.Sprintf("start or wake node %d, or add a node: another receiver is chosen once it has been down for %s",
				c.to, v.State.Settings.SessionTimeout),
		}, true
	case len(v.sources(c.Partition)) == 0:
		return v.notCurrent(c.Partition, c.Leader), true
	}
	return problem.Cause{}, false
}

// trouble says why a copy that is ordered does not come on.
func (v View) trouble(c copying) (problem.Cause, bool) {
	receiver := v.Board.Node(c.to)
	progress, _ := receiver.Copy(c.ID)
	switch {
	case receiver.Full:
		return problem.Cause{
			Code:   api.NoSpace,
			What:   fmt.Sprintf("the disk of the receiver, node %d, is full", c.to),
			Remedy: "free disk space there, or add a node",
		}, true
	case progress.Trouble != "":
		return problem.Cause{
			Code:   api.ReceiverStalled,
			What:   fmt.Sprintf("the receiver, node %d: %s", c.to, progress.Trouble),
			Remedy: c.orExclude("check the network and the disks of those nodes"),
		}, true
	}
	return problem.Cause{}, false
}

// orExclude adds to a remedy how to do without the receiver.
func (c copying) orExclude(remedy string) string {
	if !c.excludable {
		return remedy
	}
	return fmt.Sprintf("%s, or choose another receiver with --exclude %d", remedy, c.to)
}

func deaf(c copying) problem.Cause {
	return problem.Cause{
		Code:   api.ReceiverStalled,
		What:   fmt.Sprintf("the controller's orders do not reach the receiver, node %d", c.to),
		Remedy: c.orExclude("check that the other nodes can dial its peer port"),
	}
}

// holdouts returns the copies that keep a move's old ones from being dropped. One kind is a copy that the move counts on,
// and that cannot show that it is complete. The other is an old copy that has forked, since no other has all of its records.
func (v View) holdouts(p *metadata.Partition) metadata.Nodes {
	forked := p.Removing().That(func(n ids.Node) bool { return v.alive(n) && v.forked(p, n) })
	unsound := p.Move.To.Within(p.ISR).That(func(n ids.Node) bool { return v.unsound(p, n) })
	unproven := v.State.Stayers(p).Without(v.proven(p)...)
	return forked.With(unproven...).With(unsound...)
}

// unreleased says why a move whose copies are current is not over.
func (v View) unreleased(p *metadata.Partition, w wait) problem.Cause {
	if p.Leader == ids.NoNode {
		return problem.Leaderless(v.State, p)
	}
	if holdouts := v.holdouts(p); len(holdouts) > 0 {
		return v.notCurrent(p, holdouts[0])
	}
	for _, n := range v.State.Stayers(p) {
		if v.Board.Node(n).Index < w.index {
			return problem.Cause{
				Code:   api.ReplicaDown,
				What:   fmt.Sprintf("node %d, which keeps a copy, does not get the latest metadata", n),
				Remedy: fmt.Sprintf("check that the other nodes can dial the peer port of node %d, and its disk", n),
			}
		}
	}
	if leaving := p.Move.To.Without(v.proven(p)...); len(leaving) > 0 {
		return v.notCurrent(p, leaving[0])
	}
	if !v.alive(p.Leader) {
		return v.absent(p.Leader)
	}
	return problem.Cause{
		Code:   api.HandoverStalled,
		What:   fmt.Sprintf("node %d has not handed over: it, or a replica that it waits for, is slow", p.Leader),
		Remedy: "it keeps trying, and writes go on meanwhile; check the disks and the network of the partition's nodes",
	}
}

// cannotJoin says why a receiver that has the history does not become current.
func (v View) cannotJoin(c copying) problem.Cause {
	if cause, hindered := v.hindrance(c.Partition, c.to); hindered {
		return cause
	}
	return problem.Cause{
		Code:   api.ReceiverStalled,
		What:   fmt.Sprintf("the receiver, node %d, has the history but does not catch up with the leader, node %d", c.to, c.Leader),
		Remedy: c.orExclude("check the network between them"),
	}
}

func (v View) seatKept(node ids.Node) problem.Cause {
	return problem.Cause{
		Code:   api.NoQuorum,
		What:   fmt.Sprintf("node %d keeps its vote, since no other node that is up can take the seat", node),
		Remedy: "start the nodes that are down, or add one",
	}
}

// behind is the cause of a wait for the job that is running. If that is nil, the wait
// is for moves that other jobs have all but finished.
func (v View) behind(ahead *metadata.Job) problem.Cause {
	cause := problem.Cause{
		Code:   api.Queued,
		What:   "another job has yet to finish its moves of the same partitions",
		Remedy: "wait; `ebb status` shows the jobs",
	}
	if ahead == nil {
		return cause
	}
	cause.What = fmt.Sprintf("one job copies at a time, and the %s goes first", ahead.Kind)
	if ahead.Node != ids.NoNode {
		cause.What = fmt.Sprintf("one job copies at a time, and the %s of node %d goes first", ahead.Kind, ahead.Node)
	}
	switch ahead.Kind {
	case metadata.KindDrain:
		cause.Remedy = fmt.Sprintf("wait, raise its rate, or run `ebb drain pause %d`", ahead.Node)
	case metadata.KindRebalance:
		cause.Remedy = "wait, raise its rate, or run `ebb rebalance pause`"
	default:
		cause.Remedy = "wait, or raise its rate with `ebb config set move-rate=RATE`"
	}
	return cause
}
