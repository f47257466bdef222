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
	// Add are the runs that have shown that they hold every committed record.
	Add  []Process `json:"add,omitempty"`
	Drop Nodes     `json:"drop,omitempty"`
	// Successor holds all that the leader does, and takes over.
	Successor *Process `json:"successor,omitempty"`
}

// Admissible reports whether a run may enter an in-sync set.
func (s *State) Admissible(r Process) bool { return s.IsLatest(r) && s.Node(r.Node).Serving() }

func (x *tx) alter(c Alter) {
	_, old := x.Partition(c.Partition)
	if old == nil || old.Version != c.Version {
		return
	}
	x.change(c.Partition, func(p *Partition) {
		isr := p.ISR.Without(c.Drop.Without(p.Leader)...)
		for _, r := range c.Add {
			// A run that is stopping may still be vouched for where it is a member already.
			if x.Admissible(r) || x.IsLatest(r) && isr.Has(r.Node) {
				isr, p.Restarted = isr.With(r.Node), p.Restarted.Without(r.Node)
			}
		}
		p.setISR(isr)
		if next := c.Successor; next != nil && x.IsLatest(*next) && isr.Has(next.Node) {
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
		if _, p := x.Partition(d.Partition); p == nil || p.Version != d.Version || slices.Equal(p.Complete(), Nodes{c.Node}) {
			continue
		}
		x.change(d.Partition, func(p *Partition) {
			p.forget(c.Node)
			p.Epoch++ // so that the leader forgets how far the copy had come
		})
	}
	return nil
}
