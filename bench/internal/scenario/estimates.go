package scenario

import (
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

const (
	dryRunRatio  = "dry run / actual"
	dryRunError  = "error of the dry run"
	receiptRatio = "receipt's prediction / actual"
	receiptError = "error of the receipt's prediction"
	cpuPerCopy   = "brokers' CPU for a copy"

	// These name the three drains of each scenario.
	setRate        = "at 100 MiB/s"
	firstUnlimited = "first unlimited"
	nextUnlimited  = "next unlimited"
)

func estimateScenarios() []Scenario {
	onTime := func(metric string, drains ...string) (targets []result.Target) {
		for _, drain := range drains {
			targets = append(targets, result.Target{Metric: metric + ", " + drain, Factor: 0.1, Of: drainTime + ", " + drain, Plus: 1, Unit: "s"})
		}
		return targets
	}
	receipts := onTime(receiptError, setRate, firstUnlimited, nextUnlimited)
	all := append(onTime(dryRunError, setRate, firstUnlimited, nextUnlimited), receipts...)
	return []Scenario{{
		Name: "estimate-large", Title: "Three drains of 12 partitions with 2 GiB, at a set rate and twice without one, against their predictions.",
		// Nothing has measured the hardware before the first unlimited drain, so its dry run names no duration.
		Targets: append(onTime(dryRunError, setRate, nextUnlimited), receipts...),
		run:     func(t *trial) { t.estimate(12, t.size(2*gib)) },
	}, {
		Name: "estimate-2000", Title: "As estimate-large, with 2,000 empty partitions.",
		Targets: all, run: func(t *trial) { t.estimate(t.count(2000), 0) },
	}, {
		Name: "estimate-20000", Title: "As estimate-large, with 20,000 empty partitions.",
		Targets: all, run: func(t *trial) { t.estimate(t.count(20_000), 0) },
	}}
}

// estimate drains three nodes in turn. Each returns to service, and so receives all of the next.
func (t *trial) estimate(partitions int, bytes int64) {
	c := t.startEbb(testbed.Options{Nodes: 4})
	topic := t.topic(t.useEbb(c), partitions, 3)
	if bytes > 0 {
		t.must(topic.Fill(t.ctx, workload.Bulk(bytes)))
	}
	t.part(setRate, func(t *trial) { t.drainAgainstPredictions(c, 4, 100*mib) })
	t.part(firstUnlimited, func(t *trial) { t.drainAgainstPredictions(c, 3, 0) })
	t.part(nextUnlimited, func(t *trial) { t.drainAgainstPredictions(c, 2, 0) })
	t.audit(topic)
}

func (t *trial) drainAgainstPredictions(c *testbed.Cluster, node int32, rate int64) {
	t.settle()
	t.hold(3 * time.Second) // The sizes have been reported, and the fill no longer counts as live writes.
	options := pace(rate)
	options.DryRun = true
	plan, err := c.Client().Drain(t.ctx, node, options)
	t.must(err)

	meter := t.meter(c.Processes())
	_, err = c.Client().Drain(t.ctx, node, pace(rate))
	t.must(err)
	// This polls as `ebb drain` does, which is part of the cost.
	job, err := c.Client().WaitDrain(t.ctx, node, nil)
	t.must(err)
	receipt := job.Receipt
	t.record(cpuPerCopy, meter.read().cpu.Seconds()*1000/float64(receipt.CopiesVerified), "ms")
	t.record(drainTime, receipt.ActualSeconds, "s")
	t.recordAgainst(dryRunRatio, dryRunError, plan.ETASeconds, receipt.ActualSeconds)
	t.recordAgainst(receiptRatio, receiptError, receipt.PredictedSeconds, receipt.ActualSeconds)
	_, err = c.Client().CancelDrain(t.ctx, node)
	t.must(err)
}

// recordAgainst holds a prediction, if there is one, against the seconds that it took.
func (t *trial) recordAgainst(ratio, difference string, predicted *float64, took float64) {
	if predicted != nil {
		t.record(ratio, *predicted/took, "")
		t.record(difference, max(*predicted-took, took-*predicted), "s")
	}
}
