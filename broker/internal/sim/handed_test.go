package sim

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
	"github.com/ebb/ebb/replication/protocol"
)

// pastTenure is a node's latest tenure of a partition. The checks go by it, since Set.HandedOver is what they test.
type pastTenure struct {
	tenure *protocol.Tenure
	// planned means that there was a reason to hand it over, and inherited that it was an earlier process's.
	planned, inherited bool
}

// bequest stands in for the file that a clean stop leaves in the data directory.
type bequest struct {
	on      *disk
	handed  []protocol.Handed
	history map[ids.Partition]pastTenure
}

// noteTenures looks at each state that the set has been given.
func (p *process) noteTenures() {
	state := p.set.State()
	if state == p.noted {
		return
	}
	p.noted = state
	for topic, part := range state.Partitions() {
		t, err := p.tenure(part.ID)
		if err != nil {
			continue
		}
		past := p.history[part.ID]
		if past.tenure != t {
			past = pastTenure{tenure: t}
			p.w.posts = append(p.w.posts, post{p.machine, p.w.ledger(part.ID)})
		}
		// The partitions of groups are also handed over for a full disk, which the metadata does not show.
		successor, _ := state.Successor(part)
		past.planned = past.planned || successor != ids.NoNode || topic.Internal()
		p.history[part.ID] = past
	}
}

// rememberHandovers stands in for that of package broker.
func (p *process) rememberHandovers() {
	if p.stopping && p.core.State().Level.Has(release.Forwarding) {
		p.noteTenures()
		p.bequest = bequest{on: p.disk, handed: p.set.AllHanded(), history: p.history}
	}
}

// recallHandovers stands in for forward.Recall.
func (p *process) recallHandovers() []protocol.Handed {
	left := p.bequest
	p.bequest = bequest{}
	p.history = map[ids.Partition]pastTenure{}
	if left.on != p.disk {
		return nil
	}
	for id, past := range left.history {
		p.history[id] = pastTenure{planned: past.planned, inherited: true}
	}
	return left.handed
}
