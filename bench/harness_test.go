package bench_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/suite"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/e2e/e2etest"
)

// Every verdict of the demo, the benchmarks and the chaos run rests on this.
func TestTheAuditSeesARealLoss(t *testing.T) {
	t.Parallel()
	ctx := e2etest.Context(t)
	c := e2etest.Start(t, testbed.Options{Nodes: 1})
	spec := workload.TopicSpec{Name: "t", Replicas: 1}
	topic := e2etest.Topic(t, c, spec)
	e2etest.Must(t, topic.Fill(ctx, workload.Writes{Records: 50}))
	report, err := topic.Audit(ctx)
	if err != nil || report.Read != 50 {
		t.Fatalf("an intact topic gives %+v, %v", report, err)
	}

	e2etest.Must(t, topic.Delete(ctx))
	e2etest.Topic(t, c, spec)
	stranger, err := workload.NewClient(c, kgo.DefaultProduceTopic(spec.Name))
	e2etest.Must(t, err)
	defer stranger.Close()
	for range 50 {
		e2etest.Must(t, stranger.ProduceSync(ctx, kgo.StringRecord("something else")).FirstErr())
	}
	report, err = topic.Audit(ctx)
	if err == nil || report.Faults[checker.Lost] != 50 {
		t.Errorf("a replaced topic gives %+v, %v", report, err)
	}
}

// A stranger's transaction that stays open is one that hangs, and its record, once committed, is one that nobody wrote.
func TestTheAuditOfTransactionsSeesARealHangOnASecuredCluster(t *testing.T) {
	t.Parallel()
	ctx := e2etest.Context(t)
	c := e2etest.Start(t, testbed.Options{Nodes: 1, Secured: true})
	plain := e2etest.Topic(t, c, workload.TopicSpec{Name: "plain", Replicas: 1})
	settings := map[string]string{"cleanup.policy": "compact", "segment.ms": "1000"}
	compacted := e2etest.Topic(t, c, workload.TopicSpec{Name: "compacted", Replicas: 1, Configs: settings})
	endings := []workload.Ending{workload.Commit, workload.Abort, workload.Fence, workload.Vanish}
	load := plain.Transact(ctx, compacted,
		workload.Script{Endings: endings, Timeout: time.Minute, Varied: true, Rest: time.Second},
		workload.Script{Endings: endings, Timeout: time.Minute, Varied: true, Rest: time.Second, OldProtocol: true})
	defer load.Close()
	e2etest.Must(t, load.Follow(ctx))
	e2etest.Must(t, load.AwaitCoverage(ctx))
	if report, err := load.Audit(ctx); err != nil || report.Read == 0 || report.Failed == 0 {
		t.Fatalf("intact topics give %+v, %v", report, err)
	}

	stranger, err := workload.NewClient(c, kgo.DefaultProduceTopic(plain.Name), kgo.TransactionalID("stranger"), kgo.TransactionTimeout(10*time.Minute))
	e2etest.Must(t, err)
	defer stranger.Close()
	e2etest.Must(t, stranger.BeginTransaction())
	e2etest.Must(t, stranger.ProduceSync(ctx, kgo.StringRecord("something else")).FirstErr())
	milestone, err := load.Milestone(ctx)
	e2etest.Must(t, err)
	if behind, err := load.Behind(ctx, milestone); behind != 1 || !strings.Contains(err.Error(), "hangs in plain/0") {
		t.Errorf("an open transaction gives %d, %v", behind, err)
	}
	e2etest.Must(t, stranger.EndTransaction(ctx, kgo.TryCommit))
	if report, err := load.Audit(ctx); err == nil || report.Faults[checker.Corrupt] != 2 {
		t.Errorf("a stranger's record, which the consumer and the audit both read, gives %+v, %v", report, err)
	}
}

func TestLatencyCountsFromWhenARecordWasDue(t *testing.T) {
	t.Parallel()
	ctx := e2etest.Context(t)
	c := e2etest.Start(t, testbed.Options{Nodes: 1})
	topic := e2etest.Topic(t, c, workload.TopicSpec{Name: "t", Replicas: 1})
	// All are due at once, and the buffer takes one at a time.
	p, err := topic.Produce(ctx, workload.Writes{Records: 20, Rate: 1e9, Options: []kgo.Opt{kgo.MaxBufferedRecords(1)}})
	e2etest.Must(t, err)
	e2etest.Must(t, p.Wait(ctx))
	if slowest := p.All.Percentile(100); p.All.Count() != 20 || slowest < p.Elapsed()*99/100 {
		t.Errorf("the slowest of %d records took %v of the load's %v", p.All.Count(), slowest, p.Elapsed())
	}
}

func TestARunOnAnExternalClusterLeavesNoTopic(t *testing.T) {
	t.Parallel()
	ctx, dir := e2etest.Context(t), t.TempDir()
	c := e2etest.Start(t, testbed.Options{Nodes: 1})
	e2etest.Must(t, suite.Run(ctx, suite.Options{
		Scenarios: []string{"custom"}, Brokers: c.Addresses(), Runs: 2, Scale: 1, Dir: dir, Progress: t.Output(),
		Workload: suite.Workload{Partitions: 3, Replicas: 1, Producers: 2, Consumers: 2, RecordSize: 200,
			Compressibility: 0.5, Acks: "1", Size: 200 * 300, Duration: time.Minute},
	}))
	run, err := result.Load(dir)
	e2etest.Must(t, err)
	if read := run.Scenarios[0].Figure(result.External, "records read back"); read.Runs != 2 || read.Min != 300 || read.Max != 300 {
		t.Errorf("read back %+v, want 300 twice", read)
	}
	topics, err := c.Client().Topics(ctx)
	if files, _ := os.ReadDir(dir); err != nil || len(topics) > 0 || len(files) != 1 {
		t.Errorf("left behind: topics %v (%v), files %v", topics, err, files)
	}
	var report strings.Builder
	if _, err := suite.Report(dir, &report); err != nil || !strings.Contains(report.String(), "end-to-end p99") {
		t.Errorf("the report is %v:\n%s", err, &report)
	}
}
