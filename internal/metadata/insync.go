package metadata

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
)

// Alter is a leader's change to its in-sync set, or its handover. Whether it
// is accepted or not, the version is another afterwards: so the leader learns
// the outcome from the state, and a late duplicate does nothing.
type Alter struct {
	Partition ids.Partition `json:"partition"`
	Version   uint64        `json:"version"`
	// Add are the processes that have shown that they hold every committed record.
	Add  []Process `json:"add,omitempty"`
	Drop Nodes     `json:"drop,omitempty"`
	// Successor holds all that the leader does, and takes over.
	Successor *Process `json:"successor,omitempty"`
}

// Admissible reports whether a process may enter an in-sync set.
func (s *State) Admissible(p Process) bool { return s.IsLatest(p) && s.Node(p.Node).Serving() }

func (x *tx) alter(c Alter) {
	_, old := x.Partition(c.Partition)
	if old == nil || old.Version != c.Version {
		return
	}
	x.change(c.Partition, func(p *Partition) {
		isr := p.ISR.Without(c.Drop.Without(p.Leader)...)
		for _, added := range c.Add {
			// A process that is stopping may still be vouched for where it is a member already.
			member := x.IsLatest(added) && isr.Has(added.Node)
			if member || x.Admissible(added) {
				isr = isr.With(added.Node)
				p.Restarted = p.Restarted.Without(added.Node)
			}
		}
		p.setISR(isr)
		next := c.Successor
		handsOver := next != nil && x.IsLatest(*next) && isr.Has(next.Node)
		if handsOver {
			p.Leader = next.Node
			x.noteHandover(p)
		}
	})
}

// Damaged says that a node's copies are no longer complete. A copy that is
// the last one stays, since most of it may still be read.
type Damaged struct {
	Process
	Copies []DamagedCopy `json:"copies"`
}

// DamagedCopy is a compare-and-set, or a late report would throw out the copy that has been rebuilt since.
type DamagedCopy struct {
	Partition ids.Partition `json:"partition"`
	Version   uint64        `json:"version"`
}

func (x *tx) damaged(c Damaged) *Error {
	if !x.IsLatest(c.Process) {
		return superseded(c.Process)
	}
	for _, d := range c.Copies {
		_, p := x.Partition(d.Partition)
		if p == nil || p.Version != d.Version {
			continue
		}
		lastCopy := slices.Equal(p.Complete(), Nodes{c.Node})
		if lastCopy {
			continue
		}
		x.change(d.Partition, func(p *Partition) {
			p.forget(c.Node)
			p.Epoch++ // The leader must forget how far the copy had come.
		})
	}
	return nil
}
