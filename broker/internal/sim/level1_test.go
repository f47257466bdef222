package sim

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// passOn is a registration as this process proposes it. Level 1 does not know the field for the release.
func (p *process) passOn(r metadata.Register) *metadata.Register {
	if p.release == older {
		r.Release = release.Release{}
	}
	return &r
}

// cannotParse reports whether a message is a Raise that is proposed to a leader of level 1, which drops it.
func (p *process) cannotParse(m *pb.Message) bool {
	return p.release == older && m.GetType() == pb.MsgProp && p.w.openEntry(m.GetEntries()[0]).Command.Raise != nil
}

// completeInstalls stands in for the calls by which a finish learns the releases that registrations have lost.
func (p *process) completeInstalls(installs []metadata.Install) {
	for _, n := range p.core.State().Members() {
		other := p.w.machine(n.ID).process
		if other == nil || other.set == nil || other.release == older {
			continue
		}
		answers := n.Up && !other.paused && other.blockedUntil <= p.w.now && p.w.connected(p.machine, other.machine)
		i := slices.IndexFunc(installs, func(install metadata.Install) bool { return install.Process == other.run })
		if i >= 0 && (answers || other == p) {
			installs[i].Release = other.release
		}
	}
}

// understood is a state as this process's controller reads it. Level 1 does not know what a recovery notes about a partition.
func (p *process) understood(state *metadata.State) *metadata.State {
	if p.release != older || !hasNotes(state) {
		return state
	}
	stripped, err := metadata.Decode(state.Encode())
	p.w.must(err)
	for _, part := range stripped.Partitions() {
		part.Unproven = false
		part.Unequal = false
	}
	return stripped
}

func hasNotes(state *metadata.State) bool {
	for _, part := range state.Partitions() {
		if part.Unproven || part.Unequal {
			return true
		}
	}
	return false
}
