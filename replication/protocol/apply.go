package protocol

import (
	"slices"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// Apply brings the replicas in line with newer metadata. States may be skipped. It takes the applying lock, and the lock of
// each replica that is concerned.
func (s *Set) Apply(state *metadata.State) {
	s.applying.Lock()
	defer s.applying.Unlock()
	old := s.state.Load()
	if old != nil && state.Index <= old.Index {
		return
	}
	s.state.Store(state)
	s.Stir()
	nodesChanged := old != nil && !slices.Equal(old.Nodes, state.Nodes)
	if nodesChanged {
		s.noteRestarts(old, state)
	}
	for id := range state.Changes(old) {
		s.applyTo(state, id)
	}
	// Who may lead or join depends on the nodes, so every replica must look again.
	if nodesChanged {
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

// applyTo creates, updates or closes this node's replica of one partition. It needs the applying lock.
func (s *Set) applyTo(state *metadata.State, id ids.Partition) {
	t, p := state.Partition(id)
	r := s.Replica(id)
	mine := p != nil && p.Replicas.Has(s.cfg.Process.Node) && state.IsLatest(s.cfg.Process)
	switch {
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

// put enters a replica in the table, or takes it out if r is nil. It takes the table's lock.
func (s *Set) put(id ids.Partition, r *Replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sorted = nil
	if r == nil {
		delete(s.replicas, id)
	} else {
		s.replicas[id] = r
	}
}

// apply takes in a change to the partition, to its topic's settings or to the nodes. It takes the lock.
func (r *Replica) apply(t *metadata.Topic, p *metadata.Partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.Config != r.config {
		r.set.cfg.Storage.Open(r.id, t.Config)
	}
	old := r.part
	r.part = p
	r.config = t.Config
	r.minISR = t.MinISR(p)
	r.restoring = t.Restoring != ""
	r.filling = r.filling && p.Receiving(r.self())
	if r.mayHaveLostItsSequel(old) {
		r.disown()
	}
	if p.Leader == ids.NoNode {
		r.set.troubled.Store(true)
	}
	if p.Leader != old.Leader {
		r.queuedFor = ids.NoNode
	}
	newEpoch := p.Epoch != old.Epoch
	if newEpoch {
		r.floor = 0
		r.forked = false
		r.expectedUntil = 0
	}
	leads := p.Leader == r.self()
	switch {
	case !leads && r.tenure != nil:
		r.tenure.end(old)
	case leads && r.tenure == nil:
		r.tenure = newTenure(r, old)
		r.set.doubts.remove(r.id)
	}
	r.noticeDamage()
	if r.tenure != nil {
		r.tenure.apply(old)
	}
	if newEpoch {
		r.resubscribe()
	}
	if !r.fitToServe() {
		r.endFollowing()
	}
	if p.Remote != old.Remote {
		r.notify(Trimmed)
	}
}

// apply takes in a change to the partition, or to the nodes. It needs the lock.
func (t *Tenure) apply(old *metadata.Partition) {
	p, now := t.r.part, t.r.set.now()
	// The version rises whether a proposal was accepted or refused.
	decided := t.pending != nil && t.pending.Version != p.Version
	if decided {
		t.pending = nil
		t.giveUp(old, now)
		t.r.notify(Durable) // Writes may have waited on a successor that was refused.
	}
	t.trackFollowers(old, now)
	t.chooseSuccessor(now)
	t.step()
	t.r.wantTick()
}
