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

// Fenced is a run that has gone silent, or that takes its leave.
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
		n.Up, n.DownSince = false, c.At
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

func (x *tx) unfence(r Process) *Error {
	if !x.IsLatest(r) {
		return superseded(r)
	}
	n := x.editNode(r.Node)
	since := n.DownSince
	n.Up, n.DownSince = true, time.Time{}
	x.changeAll(func(p *Partition) bool { return p.Leader == ids.NoNode && p.ELR.Has(r.Node) }, func(*Partition) {})
	x.cancelJobs(since, func(j *Job) bool { return j.Kind == KindRepair && j.Node == r.Node })
	return nil
}

func (x *tx) stop(r Process) *Error {
	if !x.IsLatest(r) {
		return superseded(r)
	}
	x.editNode(r.Node).Stopping = true
	return nil
}
