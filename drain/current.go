package drain

import (
	"fmt"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// inSync reports whether a copy is in the in-sync set, and has been compared with its leader since its node started.
func inSync(p *metadata.Partition, n ids.Node) bool { return p.ISR.Has(n) && !p.Restarted.Has(n) }

func (v View) forked(p *metadata.Partition, n ids.Node) bool {
	return slices.Contains(v.Board.Node(n).Forked, p.ID)
}

// unsound reports whether a copy is damaged or has forked. The in-sync set learns of that only later.
func (v View) unsound(p *metadata.Partition, n ids.Node) bool {
	return slices.Contains(v.Board.Node(n).Unsound, p.ID)
}

// proven returns the copies that can show that they are complete. Only these are copied from, or counted.
func (v View) proven(p *metadata.Partition) metadata.Nodes {
	return p.ISR.That(func(n ids.Node) bool { return inSync(p, n) && v.alive(n) && !v.unsound(p, n) })
}

// notCurrent says why a copy is not among the proven ones.
func (v View) notCurrent(p *metadata.Partition, n ids.Node) problem.Cause {
	if cause, hindered := v.hindrance(p, n); hindered {
		return cause
	}
	cause := problem.Cause{Code: api.ReplicaDown, Remedy: "wait; `ebb status` shows what is behind"}
	mend := fmt.Sprintf("check the disk and the log of node %d, and the network between it and node %d; or run `ebb drain %[1]d`",
		n, p.Leader)
	switch v.trend(p, n) {
	case gaining:
		cause.What = fmt.Sprintf("node %d is still catching up", n)
	case unwatched:
		cause.What = fmt.Sprintf("the copy on node %d is not current", n)
		cause.Remedy = "ask again in a few seconds, to learn whether it gains"
	case inLine:
		cause.What = fmt.Sprintf("node %d is fetching other partitions from node %d first", n, p.Leader)
	case outrun:
		cause.What = fmt.Sprintf("node %d fetches from node %d no faster than producers write", n, p.Leader)
		cause.Remedy = mend
	case stuck:
		cause.What = fmt.Sprintf("node %d is up, but its copy makes no progress towards the leader, node %d", n, p.Leader)
		cause.Remedy = mend
	}
	return cause
}

// hindrance returns what is known to keep a copy from being current.
func (v View) hindrance(p *metadata.Partition, n ids.Node) (problem.Cause, bool) {
	heard := v.Board.Node(n)
	switch {
	case !v.alive(n):
		return v.absent(n), true
	case p.Leader == ids.NoNode:
		return problem.Leaderless(v.State, p), true
	case v.forked(p, n):
		return problem.Fork(n, p.Leader), true
	case !v.alive(p.Leader):
		return v.absent(p.Leader), true
	case v.unsound(p, p.Leader):
		return damaged(p, p.Leader), true
	case v.unsound(p, n):
		return damaged(p, n), true
	case heard.Unreached.Has(p.Leader):
		return problem.Cause{
			Code:   api.Unreachable,
			What:   fmt.Sprintf("node %d cannot dial the leader, node %d, so its copy cannot become current", n, p.Leader),
			Remedy: fmt.Sprintf("check the network between them, and the --peer-advertise of node %d", p.Leader),
		}, true
	case heard.Full:
		return problem.Cause{
			Code:   api.NoSpace,
			What:   fmt.Sprintf("the disk of node %d is full, so its copy cannot become current", n),
			Remedy: fmt.Sprintf("free space there, or run `ebb drain %d`", n),
		}, true
	case v.State.Node(n).Stopping:
		return problem.Cause{
			Code:   api.ReplicaDown,
			What:   fmt.Sprintf("node %d, which keeps a copy, is stopping", n),
			Remedy: fmt.Sprintf("start node %d again, or run `ebb drain %[1]d` if it will not return", n),
		}, true
	}
	// A copy grows by whole batches, so only its node can see that one is on its way.
	slow := problem.SlowLink(n, p.Leader)
	return slow, slices.ContainsFunc(heard.Notices, func(notice problem.Notice) bool { return notice.Cause == slow })
}

func damaged(p *metadata.Partition, n ids.Node) problem.Cause {
	if len(p.ISR.Without(n)) == 0 {
		return problem.Cause{
			Code:   api.DataLost,
			What:   fmt.Sprintf("the only current copy, on node %d, is damaged", n),
			Remedy: "read what can be read and delete the topic, or restore the node's data directory",
		}
	}
	return problem.Cause{
		Code:   api.ReplicaDown,
		What:   fmt.Sprintf("the copy on node %d is damaged, and does not count until it has been rebuilt", n),
		Remedy: fmt.Sprintf("it is rebuilt from another copy; if this lasts, see the log of node %d, or run `ebb drain %[1]d`", n),
	}
}

// absent is the cause of a wait for a node that is not heard from.
func (v View) absent(n ids.Node) problem.Cause {
	return problem.Cause{
		Code:   api.ReplicaDown,
		What:   fmt.Sprintf("node %d, which keeps a copy, %s", n, v.absence(n)),
		Remedy: fmt.Sprintf("start node %d, or run `ebb drain %[1]d` if it will not return", n),
	}
}

func (v View) absence(n ids.Node) string {
	if v.State.Node(n).Up {
		return "does not answer"
	}
	return "is down"
}
