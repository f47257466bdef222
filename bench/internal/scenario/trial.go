package scenario

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/internal/await"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// Several times what the longest scenario takes on two cores.
const trialTimeout = 15 * time.Minute

// trial is one run of a scenario on one system. As in a Go test, its methods
// end the run on an error, so that a scenario reads as its plain steps.
type trial struct {
	*Lab
	ctx      context.Context
	sample   *result.Sample
	label    string // of the part that is running
	cleanups []func() error
	logs     func(lines int) string // of ebb's nodes, for a failure
}

type abort struct{ error }

func (t *trial) must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

// attempt runs steps, and undoes what they set up.
func (t *trial) attempt(steps func(*trial)) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case abort:
			err = failure.error
			if t.logs != nil {
				err = fmt.Errorf("%w\n%s", err, t.logs(15))
			}
		default:
			defer panic(failure)
		}
		for _, cleanup := range slices.Backward(t.cleanups) {
			err = errors.Join(err, cleanup())
		}
	}()
	steps(t)
	return nil
}

// part runs steps with a setup of their own, and adds label to their metrics.
func (t *trial) part(label string, steps func(*trial)) {
	part := &trial{Lab: t.Lab, ctx: t.ctx, sample: t.sample, label: ", " + label}
	t.must(part.attempt(steps))
}

func (t *trial) onExit(cleanup func()) {
	t.cleanups = append(t.cleanups, func() error { cleanup(); return nil })
}

// record notes a figure, unless it came of dividing by nothing.
func (t *trial) record(metric string, value float64, unit string) {
	if !math.IsNaN(value) && !math.IsInf(value, 0) {
		t.sample.Values = append(t.sample.Values, result.Value{Metric: metric + t.label, Value: value, Unit: unit})
	}
}

func (t *trial) recordMillis(metric string, d time.Duration) {
	t.record(metric, d.Seconds()*1000, "ms")
}

func (t *trial) recordSeconds(metric string, d time.Duration) { t.record(metric, d.Seconds(), "s") }

func (t *trial) recordSpeed(metric string, bytes int64, d time.Duration) {
	t.record(metric, float64(bytes)/mib/d.Seconds(), "MiB/s")
}

// size scales a number of bytes.
func (t *trial) size(bytes int64) int64 { return max(mib, int64(float64(bytes)*t.Scale)) }

// count scales a number of partitions or clients.
func (t *trial) count(n int) int { return max(4, int(float64(n)*t.Scale)) }

// span scales a duration.
func (t *trial) span(d time.Duration) time.Duration {
	return max(200*time.Millisecond, time.Duration(float64(d)*t.Scale))
}

// hold lets a load run for a scaled duration.
func (t *trial) hold(d time.Duration) { t.must(await.Sleep(t.ctx, t.span(d))) }

func timed(steps func()) time.Duration {
	began := time.Now()
	steps()
	return time.Since(began)
}
