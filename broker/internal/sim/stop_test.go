package sim

import (
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/membership/stop"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/quorum"
	"github.com/ebb/ebb/replication/protocol"
)

// stopper stands in for membership.Stopper.
type stopper struct {
	*process
	began time.Duration
	// deadline is when the operator's patience ends.
	deadline time.Duration
	// patience is nil until the node has waited for a relief.
	patience *stop.Patience
	heard    map[ids.Node]protocol.Progress
}

// stop proposes what broker.Node.Stop does, and is as impatient as an operator may be.
func (p *process) stop() {
	if p.stopping {
		return
	}
	p.stopping = true
	s := &stopper{process: p, began: p.w.now, deadline: p.w.now + p.w.spell(), heard: map[ids.Node]protocol.Progress{}}
	if p.w.calm {
		s.deadline = p.w.now + forever
	}
	p.propose(metadata.Command{Stop: new(p.run)}, stop.QuorumWait, func(o quorum.Outcome) {
		if o.Err != nil {
			s.leave(o)
		} else {
			s.look()
		}
	})
}

func (s *stopper) leave(quorum.Outcome) { s.exit(s.w.spell()) }

func (s *stopper) lookLater() { s.w.after(100*ms, s.process, s.look) }

func (s *stopper) look() {
	view := stop.View{Self: s.run, State: s.core.State(), Now: s.monotonic()}
	switch {
	case s.w.now > s.deadline:
		s.farewell()
	case len(view.Led()) > 0:
		s.handOver(view.State)
	default:
		s.awaitReliefs(view)
	}
}

func (s *stopper) handOver(state *metadata.State) {
	stranded := false
	for _, part := range state.Partitions() {
		stranded = stranded || state.Stranded(part, s.id)
	}
	rescue := state.JobFor(metadata.KindRescue, s.id)
	rescuing := rescue != nil && rescue.Active()
	if !stranded || rescuing || s.w.now <= s.began+500*ms {
		s.lookLater()
		return
	}
	declare := &metadata.Declare{Jobs: []metadata.JobSpec{{Kind: metadata.KindRescue, Node: s.id}}, At: s.clock()}
	s.propose(metadata.Command{Declare: declare}, stop.QuorumWait, func(quorum.Outcome) { s.lookLater() })
}

func (s *stopper) awaitReliefs(view stop.View) {
	for _, relief := range view.Reliefs() {
		s.askProgress(relief)
	}
	wait := view.Relieved(s.heard)
	if wait == nil {
		s.checkRelieved(view.State)
		s.farewell()
		return
	}
	if s.patience == nil {
		s.w.tell("node %d waits for %s", s.id, wait.What())
		s.w.counts[reliefWaits]++
		s.patience = stop.NewPatience(view.Now)
	}
	if s.patience.Judge(view, wait).GiveUp {
		s.farewell()
		return
	}
	s.lookLater()
}

func (s *stopper) askProgress(relief stop.Relief) {
	asked := s.w.machine(relief.Node).process
	if asked == nil || asked.set == nil {
		return
	}
	s.w.call(s.machine, asked, func() {
		answer := asked.set.Progress(relief.Partitions)
		s.w.send(asked.machine, s.process, func() { s.heard[relief.Node] = answer })
	})
}

func (s *stopper) farewell() {
	s.w.counts[cleanStops]++
	fence := &metadata.Fence{Nodes: []metadata.Fenced{{Process: s.run}}, At: s.clock()}
	s.propose(metadata.Command{Fence: fence}, stop.QuorumWait, s.leave)
}

// checkRelieved plays the farewells of all stopping nodes on the state in which this one has found nothing to wait for.
func (s *stopper) checkRelieved(before *metadata.State) {
	const check = "a stop blocks no writes that a replica which is catching up would keep going"
	fence := &metadata.Fence{At: s.clock()}
	for _, n := range before.Nodes {
		if n.Stopping {
			fence.Nodes = append(fence.Nodes, metadata.Fenced{Process: n.Process()})
		}
	}
	after, _, err := before.Apply(before.Index+1, metadata.Command{Fence: fence})
	s.w.must(err)
	for t, p := range after.Partitions() {
		_, was := before.Partition(p.ID)
		if !was.ISR.Has(s.id) || len(p.ISR) >= t.MinISR(p) {
			continue
		}
		for _, n := range p.Replicas.Without(p.ISR...) {
			excused := s.heard[n].Full || slices.Contains(s.heard[n].Forked, p.ID)
			if after.Node(n).Up && !excused {
				s.w.fail(check, "node %d does not wait for node %d, and %s", s.id, n, s.w.describe(was))
			}
		}
	}
}
