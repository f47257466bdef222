package metadata

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

// Fence takes nodes out of every in-sync set, in one step.
type Fence struct {
	Nodes []Fenced  `json:"nodes"`
	At    time.Time `json:"at"`
}

// Fenced is a process that has gone silent, or that takes its leave.
type Fenced struct {
	Process
	Last Figures `json:"last"`
}

func (x *tx) fence(c Fence) {
	var gone Nodes
	for _, f := range c.Nodes {
		if !x.IsLatest(f.Process) || !x.Node(f.Node).Up {
			continue
		}
		n := x.editNode(f.Node)
		n.Up = false
		n.DownSince = c.At
		if f.Last != (Figures{}) {
			n.Last = f.Last
		}
		gone = append(gone, f.Node)
	}
	x.changeAll(func(p *Partition) bool { return slices.ContainsFunc(gone, p.ISR.Has) }, func(p *Partition) {
		p.setISR(p.ISR.Without(gone...))
	})
	x.cancelJobs(c.At, func(j *Job) bool { return j.Kind == KindRescue && gone.Has(j.Node) })
}

func (x *tx) unfence(process Process) *Error {
	if !x.IsLatest(process) {
		return superseded(process)
	}
	n := x.editNode(process.Node)
	since := n.DownSince
	n.Up = true
	n.DownSince = time.Time{}
	// An edit that changes nothing still has a partition without a leader elect one.
	couldLead := func(p *Partition) bool { return p.Leader == ids.NoNode && p.ELR.Has(n.ID) }
	x.changeAll(couldLead, func(*Partition) {})
	x.cancelJobs(since, func(j *Job) bool { return j.Kind == KindRepair && j.Node == n.ID })
	return nil
}

func (x *tx) stop(process Process) *Error {
	if !x.IsLatest(process) {
		return superseded(process)
	}
	x.editNode(process.Node).Stopping = true
	return nil
}
