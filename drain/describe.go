package drain

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

// maxListed bounds the moves and the thin partitions in a job's status, which is asked for several times a second.
const maxListed = 1000

// Describe returns the status of the latest job of a kind for a node, as of
// the Mover's latest Step.
func (m *Mover) Describe(v View, kind metadata.JobKind, node ids.Node) api.Job {
	v = m.follow(v)
	j := v.State.JobFor(kind, node)
	if j == nil || !j.Active() {
		return v.describeOver(kind, node, j)
	}
	mem := m.recall(v, j)
	mem.review(v, v.newPlacer(), false)
	if mem.dormant {
		mem.assess(v)
	}
	out := v.describe(mem.survey, maxListed)
	Identify(&out, j)
	out.BytesTotal = max(out.BytesTotal, mem.opening.began.bytes)
	out.Blockers = append(out.Blockers, mem.blockers...)
	// A job that is blocked and has no blocker of its own waits for the moves of another.
	queued := m.running != 0 || mem.blocked
	switch {
	case j.Paused:
		out.State = api.JobPaused
		out.ETASeconds = nil
	case v.idle(j):
		out.State = api.JobScheduled
		if mem.unplanned() {
			out.ETASeconds = nil
		}
	case mem.blocked && len(mem.blockers) > 0:
		out.State = api.JobBlocked
		out.ETASeconds = nil
	case m.running != j.ID && queued:
		out.State = api.JobQueued
		out.ETASeconds = nil
		ahead := v.State.Job(m.running)
		out.Blockers = append(out.Blockers, dated(v.behind(ahead).Problem(), mem.turnAt))
		if mem.blocked {
			out.Blockers = append(out.Blockers, m.inherited(mem)...)
		}
	default:
		out.State = api.JobRunning
		mem.describePace(v, &out)
	}
	return out
}

// inherited returns the blockers of the other jobs whose moves a job is waiting for.
func (m *Mover) inherited(mem *jobMemory) []api.Problem {
	var blockers []api.Problem
	seen := map[metadata.JobID]bool{mem.job.ID: true}
	for _, p := range mem.concerned {
		if p.Move == nil || seen[p.Move.Job] || m.memories[p.Move.Job] == nil {
			continue
		}
		seen[p.Move.Job] = true
		blockers = append(blockers, m.memories[p.Move.Job].blockers...)
	}
	return blockers
}

// describePace adds the rate that a running job has, and what holds it back. The ETA goes by what has been measured,
// unless the job keeps to its limits.
func (mem *jobMemory) describePace(v View, out *api.Job) {
	pc := &mem.pacer
	out.Rate = pc.measured()
	if pc.at.IsZero() {
		return
	}
	expected := pc.rate
	if expected == units.Unlimited {
		expected = max(cmp.Or(v.topSpeed().bytes, modestSpeed), pc.peak)
	}
	actual := atRate(out.Rate)
	copies, small := pc.onSmallCopies(expected)
	if small {
		actual = speed{bytes: expected, copies: min(copies, copyRate)}
	}
	slowAtCopies := small && copies < copyRate*pc.share*9/10
	justBegun := pc.watched() < meterWindow/2 || pc.watched() < meterWindow && out.ETASeconds != nil
	var cause problem.Cause
	switch {
	case pc.tooSlow(v.Now) && !small && len(mem.blockers) == 0:
		cause = problem.Cause{Code: api.TooSlow, Remedy: "wait longer, or lower the rate to leave clients more room"}
		cause.Say("the disks or the network manage %s of the %s asked for; produce p99 is %s",
			problem.Figure(units.Rate(out.Rate)), problem.Figure(units.Rate(pc.rate)), problem.Figure(units.Duration(v.p99())))
	case pc.share < 1:
		cause = problem.Cause{Code: api.LatencyLimit, Remedy: "wait, or raise --max-latency"}
		limit := problem.Figure(units.Duration(mem.job.MaxLatency))
		cause.Say("slowed to %s: produce p99 is %s, and the limit %s",
			problem.Figure(units.Rate(pc.rate)), problem.Figure(units.Duration(v.p99())), limit)
	case slowAtCopies:
	case pc.rate != units.Unlimited, justBegun:
		return
	}
	if cause.Code != "" {
		out.Blockers = append(out.Blockers, dated(cause.Problem(), pc.onPaceAt))
	}
	b := v.backlog(mem.survey)
	switch {
	case b.bytes == 0:
		out.ETASeconds = new(actual.begin(len(b.copies)).Seconds())
	case actual.bytes > 0:
		out.ETASeconds = new(b.takes(actual).Seconds())
	default:
		out.ETASeconds = nil
	}
}

// Identify adds to a job's status what only a stored job has, and a plan lacks. It needs no heartbeats, so any node can do it.
func Identify(out *api.Job, j *metadata.Job) {
	out.ID = uint64(j.ID)
	describeGoals(out, j)
	// A job's clock may start a moment after its first move.
	untouched := j.Started.IsZero() && j.Copies == 0 && j.Handovers == 0
	if out.Receipt != nil && !out.Receipt.Finished && untouched {
		out.Receipt.NeverStarted = true
		out.StartsAt = j.At
	}
}

func describeGoals(out *api.Job, j *metadata.Job) {
	out.WithinSeconds = j.Within.Seconds()
	out.MaxLatencySeconds = j.MaxLatency.Seconds()
	if j.Within != 0 && !j.Started.IsZero() {
		out.Deadline = j.Started.Add(j.Within)
	}
}

func blank(kind metadata.JobKind, node ids.Node, state api.JobState) api.Job {
	return api.Job{
		Kind:      api.JobKind(kind),
		Node:      int32(node),
		State:     state,
		Moves:     []api.Move{},
		Blockers:  []api.Problem{},
		Receivers: []api.Receiver{},
		Thin:      []string{},
		Clients:   []api.Client{},
	}
}

// describe gives what a job has before it, which is all that a plan shows. It lists at most so many moves and thin partitions.
func (v View) describe(s *survey, listed int) api.Job {
	j := s.job
	b := v.backlog(s)
	concerned := slices.Concat(s.concerned, s.line.all())
	out := blank(j.Kind, j.Node, api.JobPlanned)
	out.BytesLeft = b.bytes
	out.BytesTotal = max(j.BytesTotal, out.BytesLeft)
	if j.Kind == metadata.KindRebalance {
		out.BytesTotal = max(out.BytesTotal, j.BytesMoved+out.BytesLeft) // A later plan adds to it.
	}
	out.ReplicasLeft = len(concerned)
	describeGoals(&out, j)
	if j.Phase != metadata.Started || v.Now.Before(j.At) {
		out.StartsAt = j.At
	}
	limit := v.limit(j, b)
	if limit != units.Unlimited {
		out.RateLimit = &limit
	}
	if takes, known := v.predict(b, limit); known {
		out.ETASeconds = new(takes.Seconds())
	}
	for _, p := range concerned {
		leaderLeaves := p.Leader == j.Node || !p.Target().Has(p.Leader)
		if p.Leader != ids.NoNode && leaderLeaves {
			out.LeadersLeft++
		}
		thin := p.Short() || len(p.ISR) == 1
		if thin && len(out.Thin) < listed {
			out.Thin = append(out.Thin, v.State.Name(p.ID))
		}
	}
	receivers := map[ids.Node]api.Receiver{}
	add := func(c copying, left, rate int64) {
		r := receivers[c.to]
		receivers[c.to] = api.Receiver{Node: int32(c.to), Replicas: r.Replicas + 1, BytesLeft: r.BytesLeft + left}
		out.LiveRate += rate
		if len(out.Moves) < listed {
			topic := v.State.TopicByID(c.ID.Topic).Name
			out.Moves = append(out.Moves, api.Move{Topic: topic, Partition: c.ID.Index, To: int32(c.to), BytesLeft: left})
		}
	}
	for _, c := range s.copies {
		add(c, v.left(c), v.Board.Size(c.Partition).Rate)
	}
	for _, c := range s.line.copies {
		add(c.copying, s.line.left(c, v.Now), c.rate)
	}
	for _, n := range slices.Sorted(maps.Keys(receivers)) {
		r := receivers[n]
		r.DiskUseAfter = v.disk(v.State.Node(n)).useAfter(r.BytesLeft)
		out.Receivers = append(out.Receivers, r)
	}
	return out
}

// describeOver describes a job that has ended. If j is nil, there never was one.
func (v View) describeOver(kind metadata.JobKind, node ids.Node, j *metadata.Job) api.Job {
	out := blank(kind, node, api.JobNone)
	if node != ids.NoNode {
		out.BytesLeft = v.Board.Figures(v.State.Node(node)).Bytes
		for _, p := range v.State.Partitions() {
			out.ReplicasLeft += metadata.FalseFirst(p.Replicas.Has(node))
			out.LeadersLeft += metadata.FalseFirst(p.Leader == node)
		}
	}
	out.BytesTotal = out.BytesLeft
	if j == nil {
		return out
	}
	out.State = api.JobCancelled
	out.BytesTotal = max(j.BytesTotal, out.BytesLeft)
	out.Receipt = receipt(j)
	Identify(&out, j)
	if limit := v.limit(j, backlog{}); limit != units.Unlimited && j.Within == 0 {
		out.RateLimit = &limit
	}
	if j.Phase == metadata.Done {
		out.State = api.JobDone
		out.BytesTotal = j.BytesTotal
		out.BytesLeft = 0
		out.ETASeconds = new(0.0)
	}
	if kind == metadata.KindDrain {
		var short []api.Problem
		out.SafeToStop, short = v.SafeToStop(node)
		out.Blockers = append(out.Blockers, short...)
	}
	return out
}

func receipt(j *metadata.Job) *api.Receipt {
	ended, finished := j.End()
	r := &api.Receipt{
		Started:             j.Started,
		Ended:               ended,
		Finished:            finished,
		Bytes:               j.BytesMoved,
		CopiesVerified:      j.Copies,
		Handovers:           j.Handovers,
		LongestPauseSeconds: j.LongestPause.Seconds(),
		FewestCurrentCopies: max(j.Fewest, 0),
		Events:              shownEvents(j.Events),
	}
	if j.Started.IsZero() {
		r.Started = ended
	}
	r.ActualSeconds = max(r.Ended.Sub(r.Started), 0).Seconds()
	if j.Predicted > 0 {
		r.PredictedSeconds = new(j.Predicted.Seconds())
	}
	return r
}

func shownEvents(events []metadata.Event) []api.Event {
	shown := []api.Event{}
	for _, e := range events {
		shown = append(shown, api.Event{At: e.At, What: e.What})
	}
	return shown
}
