package scenario

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/internal/await"
)

func (t *trial) produce(topic *workload.Topic, writes workload.Writes) *workload.Producer {
	p, err := topic.Produce(t.ctx, writes)
	t.must(err)
	t.onExit(p.Abort)
	return p
}

// writeFor writes until the load is complete or the time is up, and waits for the answers.
func (t *trial) writeFor(topic *workload.Topic, writes workload.Writes, limit time.Duration) *workload.Producer {
	p := t.produce(topic, writes)
	defer time.AfterFunc(limit, p.Quiet).Stop()
	t.must(p.Wait(t.ctx))
	return p
}

func (t *trial) consume(topic *workload.Topic, reads workload.Reads) *workload.Consumer {
	c, err := topic.Consume(t.ctx, reads)
	t.must(err)
	t.onExit(func() { _ = c.Stop() }) // A scenario that gets to its end asks for the error itself.
	return c
}

// traffic starts a producer and a consumer at the tail, and lets them find their stride.
func (t *trial) traffic(topic *workload.Topic, writes workload.Writes, consumerOptions ...kgo.Opt) *workload.Traffic {
	traffic, err := topic.Traffic(t.ctx, writes, workload.Reads{Tail: true, Options: consumerOptions})
	t.must(err)
	t.onExit(traffic.Abort)
	t.hold(2 * time.Second)
	return traffic
}

// finish ends the traffic and audits its topic. An error that a client saw is
// counted, for a target to judge.
func (t *trial) finish(traffic *workload.Traffic) {
	for _, err := range []error{traffic.Producer.Stop(t.ctx), traffic.Consumer.CatchUp(t.ctx), traffic.Consumer.Stop()} {
		if !errors.Is(err, workload.ErrReachedApplication) || t.ctx.Err() != nil {
			t.must(err)
		} else {
			t.sample.Notes = append(t.sample.Notes, err.Error())
		}
	}
	t.record(clientErrors, float64(traffic.Producer.Failures()+traffic.Consumer.Failures()), "")
	t.record(lost, float64(t.audit(traffic.Topic).Faults[checker.Lost]), "")
}

func (t *trial) audit(topic *workload.Topic) checker.Report {
	report, err := topic.Audit(t.ctx)
	t.must(err)
	return report
}

// watch is the latencies of the records that are due while steps run.
func watch(latency *workload.Latency, steps func()) *workload.Window {
	window := latency.Open()
	defer window.Close()
	steps()
	return window
}

// percentile records a latency, unless no record fell into the window.
func (t *trial) percentile(metric string, window *workload.Window, p float64) {
	if window.Count() > 0 {
		t.recordMillis(metric, window.Percentile(p))
	}
}

// event is something that happened under a producer's load.
type event struct {
	name                  string
	whole, before, during *workload.Window
	start, took           time.Duration
}

// undergo lets the load run undisturbed, through steps, and undisturbed again.
func (t *trial) undergo(p *workload.Producer, name string, steps func()) event {
	e := event{name: name}
	e.whole = watch(p.Latency, func() {
		e.start = timed(func() { e.before = watch(p.Latency, func() { t.hold(5 * time.Second) }) })
		e.took = timed(func() { e.during = watch(p.Latency, steps) })
		t.hold(2 * time.Second)
	})
	return e
}

// recordEvent must wait until the producer has stopped, or it would miss the slowest records.
func (t *trial) recordEvent(e event) {
	t.percentile(p99Before, e.before, 99)
	t.percentile(p99During, e.during, 99)
	t.percentile(slowest, e.whole, 100)
	line := &result.Timeline{SlotSeconds: workload.Slot.Seconds(), Event: e.name, Start: e.start.Seconds(), End: (e.start + e.took).Seconds()}
	for _, latency := range e.whole.Timeline() {
		line.SlowestMillis = append(line.SlowestMillis, float64(latency.Microseconds())/1000)
	}
	t.sample.Timeline = line
}

// held is the size of the 1 KiB values that a node has of a topic. It comes
// from the clients' view, so that no system marks its own work.
func (t *trial) held(topic *workload.Topic, node int32) (bytes int64) {
	partitions, err := topic.Partitions(t.ctx)
	t.must(err)
	ends, err := topic.Ends(t.ctx)
	t.must(err)
	for _, p := range partitions {
		if slices.Contains(p.Replicas, node) {
			bytes += ends[p.Partition] * kib
		}
	}
	return bytes
}

// firstAck is the time from launching a node to its first acknowledgement. The
// producer starts once the port is open, so that its back-off is not counted.
func (t *trial) firstAck(topic *workload.Topic, address string, launch func() error) time.Duration {
	return timed(func() {
		t.must(launch())
		ctx, cancel := context.WithTimeoutCause(t.ctx, 2*time.Minute, errors.New("the node did not open its port"))
		defer cancel()
		for {
			if conn, err := net.Dial("tcp", address); err == nil {
				conn.Close()
				break
			}
			t.must(await.Sleep(ctx, 2*time.Millisecond))
		}
		t.must(topic.Fill(t.ctx, workload.Writes{Records: 1}))
	})
}
