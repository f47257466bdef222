package protocol

import (
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
)

const (
	// rateWindow is the time over which a partition's write rate is taken.
	rateWindow = 2 * time.Second
	// Sizes are good for so long for each replica, up to a bound. Every change of the metadata brings a heartbeat,
	// so to measure all replicas for each would make a move cost more the more partitions there are.
	sizesHoldEach, sizesHoldAtMost = 20 * time.Microsecond, 500 * time.Millisecond
)

// Reporter writes the part of a node's heartbeats that is about its replicas. It is for one goroutine.
type Reporter struct {
	set *Set
	// tallies are sorted like the replicas, which spares an idle node a lookup for each.
	tallies []tally
	// spare is the slice of the report before, which the next report uses again.
	spare    []tally
	windowAt time.Time
	// soundUntil is until when the replicas need not be looked at, since they all had a leader and were sound.
	soundUntil time.Time
	rounds     Rounds
}

type tally struct {
	heartbeat.Size
	// written is Status.Written at the start of the window.
	written int64
}

// NewReporter returns a reporter whose first report has all sizes.
func NewReporter(set *Set) *Reporter { return &Reporter{set: set} }

// Report describes the replicas, with the sizes that changed since they were last measured.
func (rp *Reporter) Report(now time.Time) heartbeat.Report {
	set := rp.set
	report := heartbeat.Report{Process: set.Process(), Index: set.Applied(), Pause: set.Pause(), Strays: set.Strays()}
	// This is read after the index, so a report never has an index without the trouble that was known by then.
	troubled := set.troubled.Swap(false)
	switch {
	case !troubled && now.Before(rp.soundUntil):
	case troubled || rp.rounds.Due(set.Lull()):
		rp.measure(now, &report)
	default:
		rp.windowAt = now // Nothing has been written, and the lull must not water down the next rate.
	}
	return report
}

// measure adds what a look at every replica shows.
func (rp *Reporter) measure(now time.Time, report *heartbeat.Report) {
	if rp.windowAt.IsZero() {
		rp.windowAt = now
	}
	window := now.Sub(rp.windowAt)
	if window >= rateWindow {
		rp.windowAt = now
	}
	old := rp.tallies
	rp.tallies = rp.spare[:0]
	rp.spare = old
	for _, r := range rp.set.All() {
		for len(old) > 0 && old[0].Partition.Compare(r.id) < 0 {
			report.Sizes = append(report.Sizes, heartbeat.Size{Partition: old[0].Partition})
			old = old[1:]
		}
		before := tally{Size: heartbeat.Size{Partition: r.id}}
		if len(old) > 0 && old[0].Partition == r.id {
			before = old[0]
			old = old[1:]
		}
		status := r.Status()
		after := before.next(r, status, window)
		if after.Size != before.Size {
			report.Sizes = append(report.Sizes, after.Size)
		}
		rp.tallies = append(rp.tallies, after)
		reportStanding(report, r, status)
	}
	for _, gone := range old {
		report.Sizes = append(report.Sizes, heartbeat.Size{Partition: gone.Partition})
	}
	rp.soundUntil = now
	if len(report.Logs)+len(report.Unsound) == 0 {
		rp.soundUntil = now.Add(min(time.Duration(len(rp.tallies))*sizesHoldEach, sizesHoldAtMost))
	} else {
		rp.rounds.Again()
	}
}

// next measures a replica again. The rate changes only when a whole window has passed.
func (t tally) next(r *Replica, status Status, window time.Duration) tally {
	t.Bytes = r.log.BytesFrom(status.Partition.Uploaded())
	if window >= rateWindow {
		t.Rate = int64(float64(max(status.Written-t.written, 0)) / window.Seconds())
		t.written = status.Written
	}
	return t
}

// reportStanding adds what the controller needs to know of a replica in order to elect it, or to pass it over.
func reportStanding(report *heartbeat.Report, r *Replica, status Status) {
	p := status.Partition
	if p.Leader == ids.NoNode && p.Complete().Has(report.Node) {
		at := r.Position()
		report.Logs = append(report.Logs, heartbeat.Log{Partition: r.id, Epoch: p.Epoch, LastEpoch: at.LastEpoch, End: at.End})
	}
	if status.Damaged || status.Forked {
		report.Unsound = append(report.Unsound, r.id)
	}
	if status.Forked {
		report.Forked = append(report.Forked, r.id)
	}
}

// Whole turns the latest report into one for a listener that has missed others.
func (rp *Reporter) Whole(latest heartbeat.Report) heartbeat.Report {
	latest.AllSizes = true
	latest.Sizes = nil
	for _, t := range rp.tallies {
		if t.Bytes != 0 || t.Rate != 0 {
			latest.Sizes = append(latest.Sizes, t.Size)
		}
	}
	return latest
}
