package drain

import (
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

const (
	// A job whose duration cannot be predicted is watched until it has copied a third of its bytes, but within these bounds.
	leastWatch, mostWatch = time.Second, 3 * time.Second
	// spurt is left out of the measurement, since a copy begins faster than it goes on.
	spurt = 500 * time.Millisecond
)

// opening is a job's first moments. The command that starts the job's clock also fixes its prediction. So where there is
// none yet, that command waits until the job's speed has been measured, and is then dated back. The zero value has not begun.
type opening struct {
	// began is the job's first turn, and flowing its latest step within the spurt.
	began, flowing sample
}

func (o *opening) underWay() bool { return !o.began.at.IsZero() }

// step returns what starts the clock of a job that has the turn, or nil if it is not time for that.
func (o *opening) step(v View, j *metadata.Job, b backlog) *metadata.Work {
	now := sample{at: v.Now, bytes: b.bytes}
	if j.Phase != metadata.Waiting {
		*o = opening{}
		return nil
	}
	if !o.underWay() {
		predicted, known := v.predict(b, v.limit(j, b))
		o.began = now
		// The room for a job with partitions left to place depends on its size in the metadata, so that must not wait.
		if known || b.unplaced > 0 {
			return o.end(j, onlyIf(known, predicted))
		}
	}
	watched := v.Now.Sub(o.began.at)
	if watched <= spurt {
		o.flowing = now
	}
	seenEnough := watched >= leastWatch && b.bytes <= o.began.bytes-o.began.bytes/3
	switch {
	case b.bytes == 0:
		return o.end(j, 0) // What is over is not predicted.
	case !seenEnough && watched < mostWatch:
		return nil
	case o.flowing.bytes <= b.bytes:
		return o.end(j, 0)
	}
	rate := float64(o.flowing.bytes-b.bytes) / v.Now.Sub(o.flowing.at).Seconds()
	return o.end(j, watched+b.takes(atRate(max(int64(rate), 1))))
}

// end returns what starts the job's clock as of its first turn. A prediction of 0 is none.
func (o *opening) end(j *metadata.Job, predicted time.Duration) *metadata.Work {
	work := &metadata.Work{Job: j.ID, At: o.began.at, Start: &metadata.Start{Bytes: o.began.bytes, Predicted: predicted}}
	*o = opening{}
	return work
}

func onlyIf(known bool, d time.Duration) time.Duration {
	if !known {
		return 0
	}
	return d
}
