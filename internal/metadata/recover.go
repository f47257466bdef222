package metadata

import (
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/release"
)

// What a survivor's copy of the metadata may have missed. Numbers that must
// never be used twice jump over that much.
const (
	missedEpochs      = 1 << 10
	missedProducerIDs = 1 << 40
)

// Recovered returns the state with one member as the only voter, for when the
// quorum is gone for good. This copy may be behind, so every partition elects
// afresh, by the longest log.
//
// Outlived says that the copy is from a node that served until the quorum fell
// silent. Any other may be arbitrarily old, and its in-sync sets prove nothing.
func (s *State) Recovered(survivor ids.Member, outlived bool) *State {
	x := s.begin(s.Index)
	x.Generation++
	x.Voters = []ids.Member{survivor}
	x.Learners = nil
	x.NextProducerID += missedProducerIDs
	for _, p := range s.Partitions() {
		x.change(p.ID, func(p *Partition) {
			p.Epoch += missedEpochs
			p.Leader = ids.NoNode
			p.Restarted = p.Complete()
			if outlived || p.Lost() {
				return
			}
			p.Unproven = true
			// A controller of a lower level would take all eligible replicas for equal.
			if s.Level.Has(release.WideRecovery) {
				// Any replica may have become current since. As eligible ones they stay so when they are fenced.
				p.ISR = nil
				p.ELR = x.notRemoved(p.Replicas)
				p.Restarted = p.ELR
				p.Unequal = true
			}
		})
	}
	return x.State
}

// RecoveredSince reports whether the quorum may have been recovered after an
// epoch of a partition, so that the metadata may have missed uploads from it.
// It tells by the jump of the epochs, of which the missed ones may have used some.
func (s *State) RecoveredSince(p *Partition, epoch ids.Epoch) bool {
	return s.Generation > 0 && p.Epoch-epoch >= missedEpochs/2
}
