package drain

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
)

// survey is what a job has before it, as of one state.
type survey struct {
	job   *cluster.Job
	index uint64
	at    time.Time

	// concerned are the partitions that the job has work on, thinnest first.
	concerned []*cluster.Partition
	// moves are yet to be proposed.
	moves []cluster.Retarget
	// copies are not current yet, in the order in which they go.
	copies []copying
	// unplaced is the size of what has no receiver, and refused says why.
	unplaced int64
	refused  []api.Problem
	// diskUse is each receiver's in the end.
	diskUse map[ids.Node]float64
}

// copying is one replica that is being added.
type copying struct {
	*cluster.Partition
	to ids.Node
	// planned means that its move is not in the metadata as this job's yet.
	planned bool
}

// rank orders the queue of jobs: those that restore redundancy go first.
func (v View) rank(a, b *cluster.Job) int {
	class := func(j *cluster.Job) int {
		if j.Kind == api.KindDrain && !v.State.Node(j.Node).Up {
			return 1
		}
		return slices.Index([]api.JobKind{api.KindRescue, api.KindRepair, api.KindDrain, api.KindReassign, api.KindRebalance}, j.Kind)
	}
	return cmp.Or(class(a)-class(b), cluster.FalseFirst(a.Phase != cluster.Started)-cluster.FalseFirst(b.Phase != cluster.Started), cmp.Compare(a.ID, b.ID))
}

func (v View) queue() []*cluster.Job {
	jobs := slices.DeleteFunc(slices.Clone(v.State.Jobs), func(j *cluster.Job) bool { return !j.Active() })
	slices.SortFunc(jobs, v.rank)
	return jobs
}

func (v View) idle(j *cluster.Job) bool { return j.Paused || v.Now.Before(j.At) }

// survey places what a job has not placed yet. It gets its placer only if it needs one.
func (v View) survey(j *cluster.Job, getPlacer func() *placer) *survey {
	s := &survey{job: j, index: v.State.Index, at: v.Now, diskUse: map[ids.Node]float64{}}
	type sized struct {
		*cluster.Partition
		topic *cluster.Topic
		bytes int64
	}
	var concerned []sized
	for t, p := range v.State.Partitions() {
		if v.State.Concerns(j, p) {
			concerned = append(concerned, sized{p, t, v.Board.Size(p).Bytes})
		}
	}
	// Among equally thin ones, the largest first: that evens receivers out best.
	slices.SortStableFunc(concerned, func(a, b sized) int {
		return cmp.Or(len(a.ISR.Within(a.Settled()))-len(b.ISR.Within(b.Settled())), cmp.Compare(b.bytes, a.bytes))
	})
	var refused refusals
	for _, c := range concerned {
		p := c.Partition
		s.concerned = append(s.concerned, p)
		to, mine := p.Target(), j.Moves(p)
		others := cluster.Nodes{} // being added by a job ahead, which a plan takes as done
		if old := v.toReplace(j, c.topic, p, getPlacer); old != ids.NoNode {
			pl := getPlacer()
			others = pl.target(p).Without(p.Target()...)
			if replaced, no := pl.replace(c.topic, p, old, j); no == nil {
				to, mine = replaced, false
				pl.retarget(p, to)
			} else if !mine {
				refused.add(pl, p, no)
				s.unplaced += c.bytes
				continue
			}
		} else if !mine && !v.adopts(j, c.topic, p) {
			continue
		}
		if !mine {
			s.moves = append(s.moves, cluster.Retarget{Partition: p.ID, Was: p.Target(), To: to})
		}
		for _, n := range to {
			if !p.Settled().Has(n) && !p.ISR.Has(n) && !others.Has(n) {
				s.copies = append(s.copies, copying{Partition: p, to: n, planned: !mine})
			}
		}
	}
	if s.unplaced > 0 || len(s.copies) > 0 || len(refused.lacking) > 0 || len(refused.Problems()) > 0 {
		pl := getPlacer()
		s.refused = refused.problems(pl)
		for _, c := range s.copies {
			s.diskUse[c.to] = pl.byNode[c.to].diskUse()
		}
	}
	return s
}

// toReplace returns the node, if any, that a job has to take out of a partition's target.
func (v View) toReplace(j *cluster.Job, t *cluster.Topic, p *cluster.Partition, getPlacer func() *placer) ids.Node {
	if j.Moves(p) {
		for _, id := range p.Adding() {
			if j.Kind != api.KindReassign && j.ID != 0 && p.Receiving(id) && v.unfit(j, v.State.Node(id)) {
				return id
			}
		}
		return ids.NoNode
	}
	switch {
	case !getPlacer().target(p).Has(j.Node):
	case p.Adding().Has(j.Node) && !t.CanAbandon(p, j.Node), v.State.Releasable(t, p): // that move ends first
	case j.Kind == api.KindRescue && len(p.Replicas.That(func(n ids.Node) bool { return v.State.Node(n).Serving() })) > 0:
		// Another replica is on its way back, with less to fetch than a new one.
	default:
		return j.Node
	}
	return ids.NoNode
}

// unfit reports whether a receiver should be given up for another. One that is
// down gets the time that a restart takes.
func (v View) unfit(j *cluster.Job, n *cluster.Node) bool {
	return n.Leaving() || j.Exclude.Has(n.ID) || v.Board.Node(n.ID).Full ||
		!n.Up && v.Now.Sub(n.DownSince) > v.State.Settings.SessionTimeout
}

// adopts reports whether a job takes over another's move that does its work.
// It never takes from a job that could take the move back.
func (v View) adopts(j *cluster.Job, t *cluster.Topic, p *cluster.Partition) bool {
	if p.Move == nil || v.State.Releasable(t, p) {
		return false
	}
	owner := v.State.Job(p.Move.Job)
	return owner != nil && (v.idle(owner) || v.rank(j, owner) < 0)
}

// left is the bytes that a copy lacks: as its receiver last heard from the
// source, or else by the two sizes.
func (v View) left(c copying) int64 {
	receiver := v.Board.Node(c.to)
	if progress, ok := receiver.Copy(c.ID); ok && progress.Left >= 0 {
		return progress.Left
	}
	return max(v.Board.Size(c.Partition).Bytes-receiver.Holds(c.ID), 0)
}

func (v View) backlog(s *survey) int64 {
	total := s.unplaced
	for _, c := range s.copies {
		total += v.left(c)
	}
	return total
}
