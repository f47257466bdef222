package metadata

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/units"
)

// Maintenance keeps leaderships off a node, or lets them return.
type Maintenance struct {
	Node ids.Node `json:"node"`
	On   bool     `json:"on"`
}

func (x *tx) maintenance(c Maintenance) *Error {
	if _, err := x.Member(c.Node); err != nil {
		return err
	}
	if needs := x.Needing(c.Node); c.On && len(needs) > 0 {
		return Errorf(Conflict, "stopping node %d would block writes to %s", c.Node, units.Count(len(needs), "partition")).naming(needs)
	}
	x.editNode(c.Node).Maintenance = c.On
	return nil
}

// Needing names the partitions that would have too few current copies for a
// write without this node. Other nodes in maintenance may stop at any moment,
// and so do not count.
func (s *State) Needing(id ids.Node) []string {
	var names []string
	for t, p := range s.Partitions() {
		if !p.ISR.Has(id) {
			continue
		}
		others := p.ISR.That(func(n ids.Node) bool { return n != id && s.Node(n).Serving() && !s.Node(n).Maintenance })
		if len(others) < t.MinISR(p) {
			names = append(names, t.PartitionName(p.ID.Index))
		}
	}
	return names
}
