package protocol

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Apply brings the replicas in line with newer metadata. States may be skipped.
func (s *Set) Apply(state *metadata.State) {
	s.applying.Lock()
	defer s.applying.Unlock()
	old := s.state.Load()
	if old != nil && state.Index <= old.Index {
		return
	}
	s.state.Store(state)
	for id := range state.Changes(old) {
		s.applyTo(state, id)
	}
	if old != nil && !slices.Equal(old.Nodes, state.Nodes) {
		for _, r := range s.All() {
			s.applyTo(state, r.id)
		}
	}
	s.sweep(state)
	s.applied.Store(state.Index)
	waiting := s.parked
	s.parked = nil
	for _, p := range waiting {
		s.follow(p.from, p.Message)
	}
}

func (s *Set) applyTo(state *metadata.State, id ids.Partition) {
	t, p := state.Partition(id)
	r := s.Replica(id)
	switch mine := p != nil && p.Replicas.Has(s.cfg.Process.Node) && state.IsLatest(s.cfg.Process); {
	case mine && r == nil:
		r = newReplica(s, t, p)
		s.put(id, r)
		r.apply(t, p)
	case mine:
		r.apply(t, p)
	case r != nil:
		s.put(id, nil)
		r.close()
		s.strays = append(s.strays, id)
	}
}

func (s *Set) put(id ids.Partition, r *Replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replicas[id], s.sorted = r, nil; r == nil {
		delete(s.replicas, id)
	}
}

func (r *Replica) apply(t *metadata.Topic, p *metadata.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.Config != r.config {
		r.set.cfg.Storage.Open(r.id, t.Config)
	}
	old := r.part
	r.part, r.config, r.minISR = p, t.Config, t.MinISR(p)
	r.filling = r.filling && p.Receiving(r.self())
	if r.mayHaveLostItsSequel(old) {
		r.disown()
	}
	if p.Leader != old.Leader {
		r.queuedFor = ids.NoNode
	}
	if p.Epoch != old.Epoch {
		r.floor, r.forked, r.expectedUntil = 0, false, 0
	}
	switch {
	case p.Leader != r.self() && r.tenure != nil:
		r.tenure.end(old)
	case p.Leader == r.self() && r.tenure == nil:
		r.tenure = newTenure(r, old)
		r.set.doubts.remove(r.id)
	}
	r.noticeDamage()
	if r.tenure != nil {
		r.tenure.apply(old)
	}
	if p.Epoch != old.Epoch {
		r.resubscribe()
	}
}

// apply takes in a change to the partition, or to the nodes.
func (t *Tenure) apply(old *metadata.Partition) {
	p, now := t.r.part, t.r.set.now()
	if t.pending != nil && t.pending.Version != p.Version {
		t.pending = nil
		t.giveUp(old, now)
		t.r.notify(Durable) // for writes that waited on a successor that was refused
	}
	var followers []*tracked
	for _, n := range p.Replicas.Without(p.Leader) {
		f := t.follower(n)
		switch {
		case f == nil:
			f = &tracked{node: n, progress: progress{durable: ids.NoOffset}, caughtUp: longAgo}
		case p.Epoch != old.Epoch:
			if f.durable == t.r.log.Bounds().End {
				f.caughtUp = now
			}
			*f = tracked{node: n, progress: progress{durable: ids.NoOffset}, caughtUp: f.caughtUp}
		}
		if p.ISR.Has(n) && (old.Leader != p.Leader || !old.ISR.Has(n)) {
			f.caughtUp = now
		}
		followers = append(followers, f)
	}
	t.followers = followers
	t.chooseSuccessor(now)
	t.step()
	t.r.wantTick()
}
