package drain

import (
	"cmp"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// survey is what a job has before it, as of one state.
type survey struct {
	job *metadata.Job

	// concerned are the partitions that the job has work on, thinnest first, but for those in line.
	concerned []*metadata.Partition
	line      line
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
	// excludable means that its job takes --exclude.
	excludable bool
	// planned means that its move is not in the metadata as this job's yet.
	planned bool
}

// survey places what a job has not placed yet.
func (v View) survey(j *metadata.Job, pl *placer) *survey {
	concerned := v.thinnestFirst(v.concerned(j))
	vacancies := v.vacancies(j, concerned, pl)
	return v.surveyWith(j, concerned, v.choose(j, vacancies, pl))
}

// concerned walks all partitions for those that a job has work on.
func (v View) concerned(j *metadata.Job) (concerned []*metadata.Partition) {
	for _, p := range v.State.Partitions() {
		if v.State.Concerns(j, p) {
			concerned = append(concerned, p)
		}
	}
	return concerned
}

// stillConcerned returns, as they are now, those of some partitions that a job still has work on.
func (v View) stillConcerned(j *metadata.Job, known []*metadata.Partition) []*metadata.Partition {
	concerned := make([]*metadata.Partition, 0, len(known))
	for _, was := range known {
		if _, p := v.State.Partition(was.ID); p != nil && v.State.Concerns(j, p) {
			concerned = append(concerned, p)
		}
	}
	return concerned
}

func (v View) vacancies(j *metadata.Job, concerned []*metadata.Partition, pl *placer) (vacancies []vacancy) {
	for _, p := range concerned {
		if old := v.toReplace(j, p, pl); old != ids.NoNode {
			vacancies = append(vacancies, vacancy{Partition: p, old: old})
		}
	}
	return vacancies
}

// surveyWith surveys some partitions, given the choices for their vacancies.
func (v View) surveyWith(j *metadata.Job, concerned []*metadata.Partition, cs choices) *survey {
	s := &survey{job: j, concerned: concerned, refused: cs.refused}
	for _, p := range concerned {
		c, vacant := cs.byPartition[p.ID]
		back, takesBack := v.takeBack(j, p)
		switch {
		case takesBack:
			s.moves = append(s.moves, back)
		case !vacant:
			if j.Moves(p) || v.adopts(j, p) {
				s.add(p, p.Target(), nil)
			}
		case c.Refusal == nil:
			s.add(p, c.Replicas, c.was.Without(p.Target()...))
		case v.keepsReceiver(j, vacancy{Partition: p, old: c.old}):
			s.add(p, p.Target(), nil)
		default:
			s.unplaced += v.Board.Size(p).Bytes
		}
	}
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
			s.copies = append(s.copies, copying{Partition: p, to: n, excludable: steerable(s.job), planned: planned})
		}
	}
}

// thinnestFirst sorts partitions in place, and returns them. Among equally
// thin ones the largest come first, which evens receivers out best.
func (v View) thinnestFirst(partitions []*metadata.Partition) []*metadata.Partition {
	type ranked struct {
		*metadata.Partition
		current int
		bytes   int64
	}
	all := make([]ranked, len(partitions))
	for i, p := range partitions {
		all[i] = ranked{Partition: p, bytes: v.Board.Size(p).Bytes}
		for _, n := range p.Settled() {
			all[i].current += metadata.FalseFirst(p.ISR.Has(n))
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if c := cmp.Or(a.current-b.current, cmp.Compare(b.bytes, a.bytes)); c != 0 {
			return c
		}
		return a.ID.Compare(b.ID)
	})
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
	choosesReceivers := j.Kind != metadata.KindReassign && j.ID != 0 && !optional(j)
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

// optional reports whether a job's partitions could as well stay where they are.
func optional(j *metadata.Job) bool {
	return j.Kind == metadata.KindRebalance || j.Kind == metadata.KindRelief
}

// takeBack returns what a job does about a move whose receiver is unfit, if it has no need to find another. The move was
// one part of a plan, so another receiver might make things worse. The next plan finds out.
func (v View) takeBack(j *metadata.Job, p *metadata.Partition) (_ metadata.Retarget, due bool) {
	if !optional(j) || !j.Moves(p) {
		return metadata.Retarget{}, false
	}
	t := v.State.TopicByID(p.ID.Topic)
	unfit := p.Adding().That(func(n ids.Node) bool { return p.Receiving(n) && v.unfit(j, v.State.Node(n)) && t.CanAbandon(p, n) })
	back := metadata.Retarget{Partition: p.ID, Was: p.Target()}
	if len(unfit) == 0 || len(p.Adding().Within(p.Complete())) == 0 {
		return back, len(unfit) > 0
	}
	// Another receiver has every record by now, and the partition may need that copy. So only one old replica comes back.
	old := p.Removing().That(func(n ids.Node) bool { return v.State.Node(n).Staying() })
	if len(old) == 0 {
		return back, false
	}
	back.To = slices.Clone(p.Target())
	back.To[slices.Index(back.To, unfit[0])] = old.Within(p.ISR).With(old...)[0]
	return back, true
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
