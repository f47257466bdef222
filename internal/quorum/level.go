package quorum

import (
	"github.com/ebb/ebb/internal/metadata"
)

// A node that does not support a level stops at the entry that raises the cluster to it, even if that entry is
// refused. So a Raise enters the log only if it is certain to succeed: the leader has applied all that it has
// appended, and has tried the command on the state that this has led to.

// vet returns why a command may not enter the log, going by the state here.
func (c *Core) vet(command metadata.Command) error {
	if command.Raise != nil {
		return c.machine.state.Check(command)
	}
	return c.machine.state.Allow(command.Needs())
}

// mustWait reports, on the leader, whether a command may not be appended yet.
func (c *Core) mustWait(command metadata.Command) bool {
	if command.Raise == nil {
		return false
	}
	c.collect() // What raft has appended since the last time now counts as unwritten.
	last, _ := c.storage.LastIndex()
	return c.unwritten > 0 || last != c.machine.index
}

// noteLevel calls onLevel if the state has a level that it has not been told. It belongs to the loop.
func (n *Node) noteLevel(state *metadata.State) error {
	if state == nil || state.Level == n.level {
		return nil
	}
	n.level = state.Level
	return n.onLevel(state.Level)
}
