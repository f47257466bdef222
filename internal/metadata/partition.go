package metadata

import (
	"iter"

	"github.com/ebb/ebb/internal/ids"
)

// Partition says who holds a log and who leads it.
//
// The root invariant: every replica in ISR or ELR holds every committed record.
type Partition struct {
	ID ids.Partition `json:"-"`
	// Replicas are in the order in which they are preferred as leader. During
	// a move they are the old ones followed by the added ones.
	Replicas Nodes `json:"replicas"`
	Move     *Move `json:"move,omitempty"`
	// ISR is the in-sync set. Its members are up, and the leader is one of them.
	ISR Nodes `json:"isr,omitempty"`
	// ELR are the replicas that left the ISR when it was too small for anything
	// more to be committed, and so are still complete.
	ELR Nodes `json:"elr,omitempty"`
	// Restarted are the members of either set that have not been compared with
	// a leader since they started. Damage at the end of a write-ahead log looks
	// like a torn write, so they may be shorter than they should be.
	Restarted Nodes     `json:"restarted,omitempty"`
	Leader    ids.Node  `json:"leader"`
	Epoch     ids.Epoch `json:"epoch"`
	// Version rises with every change, for compare-and-set.
	Version uint64 `json:"version"`
	// Prefer asks for the preferred leader now rather than in a moment.
	Prefer bool `json:"prefer,omitempty"`
	// LostDisk held the last complete copy. If it comes back, so does the partition.
	LostDisk ids.Disk `json:"lost_disk,omitempty"`
	// LossEpoch is the first epoch after an operator gave committed records up.
	LossEpoch ids.Epoch `json:"loss_epoch,omitempty"`
	// Unproven means that the quorum was rebuilt from metadata that may be old. The
	// controller then elects only when it has compared all the complete copies.
	Unproven bool `json:"unproven,omitempty"`
	// Unequal means that some of the eligible replicas may lack committed records, after a
	// rebuild or a loss. The controller takes the shorter ones out before it elects.
	Unequal bool `json:"unequal,omitempty"`
	// Remote is nil for a log that is only on its replicas' disks.
	Remote *Remote `json:"remote,omitempty"`
}

// Move is a change of replicas that is under way.
type Move struct {
	From Nodes `json:"from"`
	To   Nodes `json:"to"`
	// Job is 0 for a move that outlived its cancelled job.
	Job JobID `json:"job,omitempty"`
}

// Settled are the replicas without those that are being added.
func (p *Partition) Settled() Nodes {
	if p.Move != nil {
		return p.Move.From
	}
	return p.Replicas
}

// Target are the replicas that there will be once the move, if any, is over.
func (p *Partition) Target() Nodes {
	if p.Move != nil {
		return p.Move.To
	}
	return p.Replicas
}

// Adding are the replicas that a move adds.
func (p *Partition) Adding() Nodes { return p.Replicas[len(p.Settled()):] }

// Removing are the replicas that a move drops.
func (p *Partition) Removing() Nodes { return p.Replicas.Without(p.Target()...) }

// Filled reports whether there is a move, and all that it adds are current.
func (p *Partition) Filled() bool { return p.Move != nil && p.ISR.HasAll(p.Adding()) }

// Receiving reports whether the node's copy is being added and is not yet
// current. Only such a copy is paced.
func (p *Partition) Receiving(n ids.Node) bool {
	return p.Adding().Has(n) && !p.ISR.Has(n) && !p.ELR.Has(n)
}

// Factor is the replication factor.
func (p *Partition) Factor() int { return len(p.Settled()) }

// Short reports whether there are fewer current copies than there should be.
func (p *Partition) Short() bool { return len(p.ISR) < p.Factor() }

// Complete are the replicas that may be elected.
func (p *Partition) Complete() Nodes { return p.ISR.With(p.ELR...) }

// Lost reports whether no complete copy is known.
func (p *Partition) Lost() bool { return len(p.ISR)+len(p.ELR) == 0 }

// setISR keeps those that leave as eligible. If enough remain for commits to
// go on without them, settleSets clears that again.
func (p *Partition) setISR(isr Nodes) {
	complete := p.Complete()
	p.ISR = isr
	p.ELR = complete.Without(isr...)
}

// settleSets puts the leader into the in-sync set. If that is then large enough for
// commits, the replicas outside it will fall behind, and so are no longer eligible.
func (p *Partition) settleSets(t *Topic) {
	if p.Leader != ids.NoNode {
		p.setISR(p.ISR.With(p.Leader))
	}
	if len(p.ISR) >= t.MinISR(p) {
		p.ELR = nil
	}
}

// forget takes a replica that has lost its records out of both sets.
func (p *Partition) forget(n ids.Node) {
	p.ISR = p.ISR.Without(n)
	p.ELR = p.ELR.Without(n)
}

// change is the one way in which a partition changes. It restores the
// invariants after an edit, and elects a leader if there is none.
func (x *tx) change(id ids.Partition, edit func(*Partition)) {
	t := x.editTopic(id.Topic)
	old := t.Partitions[id.Index]
	p := new(*old)
	edit(p)
	// Both sets hold only replicas, and list them as Replicas does.
	p.ISR = p.Replicas.Within(p.ISR)
	p.ELR = p.Replicas.Within(p.ELR)
	continuing := p.Leader == old.Leader && p.ISR.Has(p.Leader)
	if !p.ISR.Has(p.Leader) {
		p.Leader = x.electable(p)
	}
	p.settleSets(t)
	p.Restarted = p.Restarted.Within(p.Complete()).Without(p.Leader)
	if !p.Lost() {
		p.LostDisk = 0
	}
	stillLeaderless := p.Leader == ids.NoNode && old.Leader == ids.NoNode
	leadershipChanged := !continuing && !stillLeaderless
	// Without a rise of the epoch, a dropped replica's word would still count with the leader.
	droppedReplica := !p.Replicas.HasAll(old.Replicas)
	if leadershipChanged || droppedReplica {
		p.Epoch++
	}
	p.Prefer = p.Prefer && continuing
	if p.Leader != ids.NoNode {
		p.Unproven = false
		p.Unequal = false
	}
	p.Version++
	t.Partitions[id.Index] = p
	x.noteCopies(p)
}

// changeAll calls change for each partition that passes a test.
func (x *tx) changeAll(which func(*Partition) bool, edit func(*Partition)) {
	for _, p := range x.Partitions() {
		if which(p) {
			x.change(p.ID, edit)
		}
	}
}

// Partition returns a partition and its topic, or two nils.
func (s *State) Partition(id ids.Partition) (*Topic, *Partition) {
	t := s.TopicByID(id.Topic)
	if t == nil || id.Index < 0 || int(id.Index) >= len(t.Partitions) {
		return nil, nil
	}
	return t, t.Partitions[id.Index]
}

// LeaderOf returns NoNode also for a partition that does not exist.
func (s *State) LeaderOf(id ids.Partition) ids.Node {
	if _, p := s.Partition(id); p != nil {
		return p.Leader
	}
	return ids.NoNode
}

// Partitions yields every partition with its topic, sorted by id.
func (s *State) Partitions() iter.Seq2[*Topic, *Partition] {
	return func(yield func(*Topic, *Partition) bool) {
		for _, t := range s.Topics {
			for _, p := range t.Partitions {
				if !yield(t, p) {
					return
				}
			}
		}
	}
}

// Name writes a partition as users do: orders/3.
func (s *State) Name(id ids.Partition) string {
	if t := s.TopicByID(id.Topic); t != nil {
		return t.PartitionName(id.Index)
	}
	return id.String()
}
