package drain

import (
	"cmp"
	"time"

	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

const (
	// credit is how far a job may fall behind its pace and still make it up.
	credit = time.Second
	// copyCredit is how many copies a job that has begun too few may make up.
	copyCredit = copyRate / 2
	// copyWave is how many copies begin together once a job has begun all that it may. They then share their commits
	// of the metadata, each of which costs every node a sync and a heartbeat.
	copyWave = copyRate / 4
	// overshoot is how far a backlog may lie below its pace because batches are
	// copied whole. If it lies further, records were deleted.
	overshoot = 8 << 20
	// meterWindow is the time over which the rate is measured.
	meterWindow = 2 * time.Second

	// The copy slows by a factor for each period in which producers are over
	// their latency limit, and speeds up by another when they are not.
	latencyPeriod = 500 * time.Millisecond
	slowDown      = 0.6
	speedUp       = 1.25
	// slowest is the least share of its rate that a job is slowed to.
	slowest = 0.1
	// maxDeadlineHaste is how many times its planned rate a job with a deadline may need to make up for a slowdown.
	maxDeadlineHaste = 2
)

// pacer says how large a job's backlog should be now. Holding the backlog to a
// line, rather than the bytes sent to a budget, puts live writes on top.
type pacer struct {
	// askedRate and askedWithin are the options that the line was drawn for. A change to either draws it afresh.
	askedRate   int64
	askedWithin time.Duration

	// rate is what the latest step paced at, or units.Unlimited.
	rate int64
	// target is where the line stood at the latest step, and at is when that was. A pacer that rests has a zero at.
	target float64
	at     time.Time
	// debt is how far whole batches have taken the copy past its pace. It outlasts
	// a fresh start, each of which would else let another batch through.
	debt float64
	// mayBegin is how many copies may begin now. It grows at copyRate.
	mayBegin float64
	// gathering means that it has run out, and has yet to reach copyWave again.
	gathering bool
	// Credit has been forfeited again and again from behindSince to behindAt.
	behindSince, behindAt time.Time
	// onPaceAt is when nothing last held the copy back.
	onPaceAt time.Time

	// share is the part of the rate that the latency limit leaves, and sharedAt is when it was last adjusted.
	share    float64
	sharedAt time.Time
	// peak is the best rate seen. The share is taken of it when there is no limit.
	peak int64

	samples []sample
}

// sample is a backlog at some time.
type sample struct {
	at     time.Time
	bytes  int64
	copies int
}

// limit is the rate that a job's options ask for, given what is left.
func (v View) limit(j *metadata.Job, b backlog) int64 {
	if j.Within == 0 {
		return cmp.Or(j.Rate, v.State.Settings.MoveRate)
	}
	// The last handovers and releases come after the last byte.
	remaining := j.Within - min(j.Within/50, time.Second)
	if j.Phase == metadata.Started {
		remaining -= v.Now.Sub(j.Started)
	}
	// A rebalance's deadline is for its first plan, and is no reason to make the later ones at full speed.
	overtime := j.Kind == metadata.KindRebalance && j.Phase == metadata.Started && remaining < credit/10
	if usual := v.State.Settings.MoveRate; overtime && usual != units.Unlimited {
		return max(usual, int64(float64(j.BytesTotal)/j.Within.Seconds()))
	}
	return b.rateFor(remaining)
}

// p99 is the worst produce latency that any node reports.
func (v View) p99() time.Duration {
	var worst time.Duration
	for _, n := range v.State.Nodes {
		if v.alive(n.ID) {
			worst = max(worst, v.Board.Node(n.ID).P99)
		}
	}
	return worst
}

// step returns what the job may do now, given its backlog.
func (pc *pacer) step(v View, j *metadata.Job, b backlog) allowance {
	steered := pc.askedRate != j.Rate || pc.askedWithin != j.Within
	if pc.at.IsZero() || steered {
		*pc = pacer{
			askedRate:   j.Rate,
			askedWithin: j.Within,
			target:      float64(b.bytes) + pc.debt,
			mayBegin:    headStart,
			at:          v.Now,
			onPaceAt:    v.Now,
			share:       1,
			sharedAt:    v.Now,
		}
	}
	pc.measure(v.Now, b)
	pc.rate = pc.heed(v, j, v.limit(j, b))
	if pc.share == 1 && !pc.behind(v.Now) {
		pc.onPaceAt = v.Now
	}
	elapsed := v.Now.Sub(pc.at)
	pc.at = v.Now
	pc.mayBegin = min(pc.mayBegin+copyRate*pc.share*elapsed.Seconds(), copyCredit)
	target := pc.aim(v, b.bytes, elapsed)
	may := allowance{due: b.bytes - target, rate: pc.rate}
	pc.gathering = pc.gathering && pc.mayBegin < copyWave
	if !pc.gathering {
		may.begin = int(pc.mayBegin)
	}
	return may
}

// spend notes that so many copies have begun.
func (pc *pacer) spend(begun int) {
	pc.mayBegin -= float64(begun)
	pc.gathering = pc.gathering || pc.mayBegin < 1
}

// aim moves the line on, and returns the bytes that the job should have left, given those that it has.
func (pc *pacer) aim(v View, backlog int64, elapsed time.Duration) int64 {
	if pc.rate == units.Unlimited {
		pc.target = float64(backlog)
		pc.debt = 0
		return 0
	}
	rate := float64(pc.rate)
	pc.target -= rate * elapsed.Seconds()
	least := float64(backlog) - rate*credit.Seconds()
	switch {
	case pc.target < least: // The job has fallen further behind than it may make up.
		if !pc.behind(v.Now) {
			pc.behindSince = v.Now
		}
		pc.target = least
		pc.behindAt = v.Now
	case pc.target > float64(backlog)+overshoot: // Records were deleted.
		pc.target = float64(backlog)
	}
	pc.debt = max(pc.target-float64(backlog), 0)
	return max(int64(pc.target), 0)
}

// rest makes the next step start afresh.
func (pc *pacer) rest() { *pc = pacer{debt: pc.debt} }

// heed lowers a rate while producers are over the job's latency limit.
func (pc *pacer) heed(v View, j *metadata.Job, limit int64) int64 {
	if v.Now.Sub(pc.sharedAt) >= latencyPeriod {
		factor := speedUp
		if j.MaxLatency > 0 && v.p99() > j.MaxLatency {
			factor = slowDown
		}
		pc.share = min(max(pc.share*factor, slowest), 1)
		pc.sharedAt = v.Now
		pc.peak = max(pc.peak, pc.measured())
	}
	if deadlinePresses(j, limit) {
		pc.share = 1
	}
	nothingToShare := limit == units.Unlimited && pc.peak == 0
	switch {
	case pc.share == 1 || nothingToShare:
		return limit
	case limit == units.Unlimited:
		limit = pc.peak
	}
	return max(int64(float64(limit)*pc.share), 1)
}

// deadlinePresses reports whether a job would miss its deadline if it went any slower than the limit.
func deadlinePresses(j *metadata.Job, limit int64) bool {
	if j.Within <= 0 {
		return false
	}
	return limit == units.Unlimited || duration(j.BytesTotal, limit) < j.Within/maxDeadlineHaste
}

func (pc *pacer) measure(now time.Time, b backlog) {
	for len(pc.samples) > 1 && now.Sub(pc.samples[1].at) >= meterWindow {
		pc.samples = pc.samples[1:]
	}
	pc.samples = append(pc.samples, sample{at: now, bytes: b.bytes, copies: len(b.copies)})
}

// measured is how fast the backlog has been shrinking. Over a moment, one batch would look like a flood.
func (pc *pacer) measured() int64 {
	if len(pc.samples) < 2 {
		return 0
	}
	first, last := pc.samples[0], pc.samples[len(pc.samples)-1]
	over := max(last.at.Sub(first.at), meterWindow/2)
	return max(int64(float64(first.bytes-last.bytes)/over.Seconds()), 0)
}

// watched is the time that the measurements cover.
func (pc *pacer) watched() time.Duration {
	if len(pc.samples) == 0 {
		return 0
	}
	return pc.samples[len(pc.samples)-1].at.Sub(pc.samples[0].at)
}

// onSmallCopies reports whether the copies that have ended lately were small at some rate, and how many ended each second.
// It is then their number that takes the time, and the bytes a second say nothing of the hardware.
func (pc *pacer) onSmallCopies(rate int64) (perSecond float64, small bool) {
	if pc.watched() < meterWindow {
		return 0, false
	}
	first, last := pc.samples[0], pc.samples[len(pc.samples)-1]
	ended := first.copies - last.copies
	if ended <= headStart {
		return 0, false
	}
	return float64(ended) / pc.watched().Seconds(), atRate(rate).small((first.bytes - last.bytes) / int64(ended))
}

func (pc *pacer) behind(now time.Time) bool { return now.Sub(pc.behindAt) < credit }

// tooSlow reports whether the copies are granted more than they manage.
// It takes a whole window to tell that from one write that has yet to be copied.
func (pc *pacer) tooSlow(now time.Time) bool {
	longBehind := pc.behind(now) && pc.behindAt.Sub(pc.behindSince) >= meterWindow
	return pc.rate != units.Unlimited && longBehind && pc.measured() < pc.rate*9/10
}
