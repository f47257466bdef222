package drain

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// survey is what a job has before it, as of one state.
type survey struct {
	job   *metadata.Job
	index uint64
	at    time.Time

	// concerned are the partitions that the job has work on, thinnest first.
	concerned []*metadata.Partition
	// moves are yet to be proposed.
	moves []metadata.Retarget
	// copies are not current yet. The first of them goes first.
	copies []copying
	// unplaced is the size of what has no receiver, and refused says why.
	unplaced int64
	refused  []api.Problem
}

// copying is one replica that is being added.
type copying struct {
	*metadata.Partition
	to ids.Node
	// planned means that its move is not in the metadata as this job's yet.
	planned bool
}

// outdated reports whether the job must be surveyed again. Job 0 places nothing, so only the metadata matters to it.
func (s *survey) outdated(v View) bool {
	aged := s.job.ID != 0 && v.Now.Sub(s.at) > surveyHolds
	return s.index != v.State.Index || aged
}

// survey places what a job has not placed yet.
func (v View) survey(j *metadata.Job, pl *placer) *survey {
	s := &survey{job: j, index: v.State.Index, at: v.Now, concerned: v.thinnestFirst(j)}
	var vacancies []vacancy
	for _, p := range s.concerned {
		if old := v.toReplace(j, p, pl); old != ids.NoNode {
			vacancies = append(vacancies, vacancy{Partition: p, old: old})
		}
	}
	outcomes := pl.replace(j, vacancies)
	refused := refusals{job: j}
	next := 0
	for _, p := range s.concerned {
		if next == len(vacancies) || vacancies[next].Partition != p {
			if j.Moves(p) || v.adopts(j, p) {
				s.add(p, p.Target(), nil)
			}
			continue
		}
		old, outcome := vacancies[next].old, outcomes[next]
		next++
		switch {
		case outcome.Refusal == nil:
			others := pl.target(p).Without(p.Target()...)
			pl.targets[p.ID] = outcome.Replicas
			s.add(p, outcome.Replicas, others)
		case j.Moves(p) && !barred(j.Options, v.State.Node(old)):
			s.add(p, p.Target(), nil) // For want of another, it waits for the receiver that it has.
		default:
			refused.add(v, p, outcome.Refusal)
			s.unplaced += v.Board.Size(p).Bytes
		}
	}
	s.refused = refused.problems(pl)
	return s
}

// add notes the move of a partition to a target. The copies of others are made
// by a job ahead, which a plan takes as done.
func (s *survey) add(p *metadata.Partition, to, others metadata.Nodes) {
	planned := !s.job.Moves(p) || !slices.Equal(to, p.Target())
	if planned {
		s.moves = append(s.moves, metadata.Retarget{Partition: p.ID, Was: p.Target(), To: to})
	}
	for _, n := range to {
		if !p.Settled().Has(n) && !p.ISR.Has(n) && !others.Has(n) {
			s.copies = append(s.copies, copying{Partition: p, to: n, planned: planned})
		}
	}
}

// thinnestFirst lists the partitions that a job has work on. Among equally
// thin ones the largest come first, which evens receivers out best.
func (v View) thinnestFirst(j *metadata.Job) []*metadata.Partition {
	type ranked struct {
		*metadata.Partition
		current int
		bytes   int64
	}
	var all []ranked
	for _, p := range v.State.Partitions() {
		if v.State.Concerns(j, p) {
			all = append(all, ranked{p, len(p.ISR.Within(p.Settled())), v.Board.Size(p).Bytes})
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if c := cmp.Or(a.current-b.current, cmp.Compare(b.bytes, a.bytes)); c != 0 {
			return c
		}
		return a.ID.Compare(b.ID)
	})
	partitions := make([]*metadata.Partition, len(all))
	for i, r := range all {
		partitions[i] = r.Partition
	}
	return partitions
}

// toReplace returns the node, if any, that a job has to take out of a partition's target.
func (v View) toReplace(j *metadata.Job, p *metadata.Partition, pl *placer) ids.Node {
	if j.Moves(p) {
		return v.receiverToReplace(j, p, pl)
	}
	if !pl.target(p).Has(j.Node) {
		return ids.NoNode
	}
	t := v.State.TopicByID(p.ID.Topic)
	neededAsReceiver := p.Adding().Has(j.Node) && !t.CanAbandon(p, j.Node)
	if neededAsReceiver || v.releasable(t, p) {
		return ids.NoNode // The move that is under way ends first.
	}
	canCatchUp := func(n ids.Node) bool { return v.State.Node(n).Serving() && !v.Board.Node(n).Full && !v.forked(p, n) }
	if j.Kind == metadata.KindRescue && slices.ContainsFunc(p.Replicas, canCatchUp) {
		return ids.NoNode // Another replica is on its way back, with less to fetch than a new one.
	}
	return j.Node
}

// receiverToReplace returns the receiver, if any, that a job gives up in a move of its own.
func (v View) receiverToReplace(j *metadata.Job, p *metadata.Partition, pl *placer) ids.Node {
	choosesReceivers := j.Kind != metadata.KindReassign && j.ID != 0
	if !choosesReceivers {
		return ids.NoNode
	}
	for _, id := range p.Adding() {
		// In a plan, a job ahead may have replaced the receiver already.
		if p.Receiving(id) && v.unfit(j, v.State.Node(id)) && pl.target(p).Has(id) {
			return id
		}
	}
	return ids.NoNode
}

// releasable reports whether a move's old copies may go. Unlike the metadata's own
// check it counts eligible copies, which may be all that backs the leader's.
func (v View) releasable(t *metadata.Topic, p *metadata.Partition) bool {
	if !v.State.Releasable(t, p) {
		return false
	}
	complete := p.Complete()
	needed := min(t.MinISRAfterMove(p), len(complete))
	return len(complete.Within(p.Move.To)) >= needed
}

// unfit reports whether a receiver should be given up for another. One that is
// down gets the time that a restart takes.
func (v View) unfit(j *metadata.Job, n *metadata.Node) bool {
	longDown := !n.Up && v.Now.Sub(n.DownSince) > v.State.Settings.SessionTimeout
	return barred(j.Options, n) || v.Board.Node(n.ID).Full || longDown
}

// adopts reports whether a job takes over another's move that does its work.
// It never takes from a job that could take the move back.
func (v View) adopts(j *metadata.Job, p *metadata.Partition) bool {
	if p.Move == nil || v.releasable(v.State.TopicByID(p.ID.Topic), p) {
		return false
	}
	owner := v.State.Job(p.Move.Job)
	if owner == nil {
		return false
	}
	return v.idle(owner) || v.rank(j, owner) < 0
}
