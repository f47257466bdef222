// Package bench shows ebb at work on real processes. It holds the demo, and
// below it lie the workloads, the checker and the faults that tests
// and benchmarks share. The benchmarks themselves are in package suite, so
// that the ebb program does not carry them.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

// DemoOptions steer Demo.
type DemoOptions struct {
	// Binary is the path of the ebb program that the nodes run.
	Binary string
	// Keep leaves the cluster running afterwards, until the context ends.
	Keep bool
	// Out gets the story and the checker's counts.
	Out io.Writer
	// Progress, if not nil, sees the drain as it goes, last with SafeToStop.
	Progress func(api.Job)
}

// The drain lasts long enough to watch: three quarters of the history, at this rate.
const (
	demoPartitions = 12
	demoHistory    = 48 << 20
	demoRate       = "8MiB/s"
	demoWrites     = 1000 // records a second
	// Many times what the demo needs. It ends a hang with its cause.
	demoTimeout = 3 * time.Minute
)

// Demo starts four nodes in a temporary directory, drains one under live
// traffic, destroys it, and checks every record. A record that is missing,
// repeated or out of order is an error, and so is any that a client saw.
func Demo(ctx context.Context, options DemoOptions) (err error) {
	limited, cancel := context.WithTimeout(ctx, demoTimeout)
	defer cancel()
	d := demo{DemoOptions: options}
	d.say("Starting four nodes.")
	d.cluster, err = testbed.Start(limited, testbed.Options{Binary: options.Binary, Nodes: 4})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.cluster.Close()) }()
	d.say("  They listen on %s.", strings.Join(d.cluster.Addresses(), ", "))

	if err := d.run(limited); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fmt.Errorf("%w\n%s", err, d.cluster.Logs(10))
	}
	if options.Keep {
		if err := d.offer(limited); err != nil {
			return err
		}
		<-ctx.Done()
	}
	return nil
}

type demo struct {
	DemoOptions
	cluster *testbed.Cluster
}

func (d demo) say(format string, args ...any) { fmt.Fprintf(d.Out, format+"\n", args...) }

func (d demo) run(ctx context.Context) error {
	d.say("Writing %s to the topic \"orders\": %d partitions, three replicas.", units.Size(demoHistory), demoPartitions)
	topic, err := workload.CreateTopic(ctx, d.cluster, workload.TopicSpec{Name: "orders", Partitions: demoPartitions})
	if err != nil {
		return err
	}
	defer topic.Close()
	if err := topic.Fill(ctx, workload.Bulk(demoHistory)); err != nil {
		return err
	}
	d.say("A Kafka client now writes %d records a second, and another reads them.", demoWrites)
	traffic, err := topic.Traffic(ctx, workload.Writes{Rate: demoWrites}, workload.Reads{})
	if err != nil {
		return err
	}
	defer traffic.Abort()

	during := traffic.Producer.Latency.Open()
	if err := d.drain(ctx); err != nil {
		return err
	}
	if err := traffic.Producer.WaitMore(ctx, demoWrites/2); err != nil {
		return err
	}
	d.say("Reading everything back from the other three.")
	report, err := traffic.Finish(ctx)
	if report.Faults == nil {
		return err // The audit never began, so there is nothing to count.
	}
	d.say("  acknowledged   %d\n  read back      %d", report.Acknowledged, report.Read)
	d.say("  lost           %d\n  duplicated     %d", report.Faults[checker.Lost], report.Faults[checker.Duplicated])
	d.say("  out of order   %d", report.Faults[checker.Reordered]+report.Faults[checker.WentBack]+report.Faults[checker.Skipped])
	d.say("  client errors  %d", traffic.Producer.Failures()+traffic.Consumer.Failures())
	d.say("  writes during the drain: p99 %s, slowest %s", units.Duration(during.Percentile(99)), units.Duration(during.Percentile(100)))
	if err == nil {
		d.say("Every acknowledged record read back once and in order.")
	}
	return err
}

func (d demo) drain(ctx context.Context) error {
	leaving := d.cluster.Node(4)
	d.say("Running: ebb drain 4 --rate %s", demoRate)
	began := time.Now()
	if _, err := d.cluster.Client().Drain(ctx, leaving.ID, api.JobOptions{Rate: demoRate}); err != nil {
		return err
	}
	job, err := d.cluster.Client().WaitDrain(ctx, leaving.ID, d.Progress)
	if err != nil {
		return fmt.Errorf("the drain is %s, with blockers %+v: %w", job.State, job.Blockers, err)
	}
	d.say("Moved %s in %s. Stopping node 4 and deleting its data.", units.Size(job.BytesTotal), units.Duration(time.Since(began)))
	if err := leaving.Stop(ctx); err != nil {
		return err
	}
	return leaving.Wipe()
}

// offer adds a fourth node again, so that there is something left to try.
func (d demo) offer(ctx context.Context) error {
	fresh, err := d.cluster.Add(ctx)
	if err != nil {
		return err
	}
	d.say("\nThe cluster stays up, with an empty node %d in place of node 4. In another terminal:\n", fresh.ID)
	d.say("  export EBB_BROKERS=%s", strings.Join(d.cluster.Addresses(), ","))
	d.say("  ebb status\n  ebb drain 1 --rate 5MiB/s\n")
	d.say("Ctrl-C stops the nodes and deletes their data.")
	return nil
}
