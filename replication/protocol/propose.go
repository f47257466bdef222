package protocol

import (
	"github.com/ebb/ebb/internal/metadata"
)

// alter proposes a change to the partition as it is at this moment. No other may be pending. It needs the lock.
func (t *Tenure) alter(a metadata.Alter) {
	a.Partition = t.r.id
	a.Version = t.r.part.Version
	t.pending = &a
	t.r.propose()
}

// propose has Set.Proposals ask this replica. Ticks repeat that until the metadata shows an effect. It needs the lock.
func (r *Replica) propose() {
	r.wantTick()
	if r.proposing {
		return
	}
	r.proposing = true
	r.set.work.add(&r.set.work.proposing, r)
	r.set.cfg.OnPropose()
}

// awaitsAlter reports whether the replica leads, and has a change in flight. It needs the lock.
func (r *Replica) awaitsAlter() bool { return r.tenure != nil && r.tenure.pending != nil }

// Proposals returns commands for the metadata log. Nothing need be reported
// back: what shows no effect is proposed again. It takes the lock of each replica that has a proposal.
func (s *Set) Proposals() []metadata.Command {
	var alters []metadata.Alter
	damaged := &metadata.Damaged{Process: s.cfg.Process}
	for _, r := range s.work.take(&s.work.proposing) {
		r.mu.Lock()
		r.proposing = false
		r.proposedAt = s.now()
		if r.mustReportDamage() {
			damaged.Copies = append(damaged.Copies, metadata.DamagedCopy{Partition: r.id, Version: r.part.Version})
		} else if r.awaitsAlter() {
			alters = append(alters, *r.tenure.pending)
		}
		r.mu.Unlock()
	}
	var commands []metadata.Command
	if len(damaged.Copies) > 0 {
		commands = append(commands, metadata.Command{Damaged: damaged})
	}
	if len(alters) > 0 {
		commands = append(commands, metadata.Command{Alter: alters})
	}
	return commands
}
