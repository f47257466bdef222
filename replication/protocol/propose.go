package protocol

import (
	"github.com/ebb/ebb/internal/metadata"
)

func (t *Tenure) alter(a metadata.Alter) {
	a.Partition, a.Version = t.r.id, t.r.part.Version
	t.pending = &a
	t.r.propose()
}

func (r *Replica) propose() {
	if r.wantTick(); !r.proposing {
		r.proposing = true
		r.set.work.add(&r.set.work.proposing, r)
		r.set.cfg.OnPropose()
	}
}

// Proposals returns commands for the metadata log. Nothing need be reported
// back: what shows no effect is proposed again.
func (s *Set) Proposals() []metadata.Command {
	var alters []metadata.Alter
	damaged := &metadata.Damaged{Process: s.cfg.Process}
	for _, r := range s.work.take(&s.work.proposing) {
		r.mu.Lock()
		r.proposing, r.proposedAt = false, s.now()
		if r.mustReportDamage() {
			damaged.Copies = append(damaged.Copies, metadata.DamagedCopy{Partition: r.id, Version: r.part.Version})
		} else if r.tenure != nil && r.tenure.pending != nil {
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
