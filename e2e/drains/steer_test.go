package drains_test

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestADrainFinishesThoughProducersOutrunItsRate(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	topic := r.topic("orders", mib/2, []int32{4, 1, 2}, []int32{1, 2, 4})
	writes := workload.Writes{Rate: 1024, BatchBytes: 32 * kib, Linger: 20 * time.Millisecond}
	traffic := e2etest.Traffic(t, topic, writes, workload.Reads{Group: "readers"})
	receipt := r.drain(api.JobOptions{Rate: "256KiB/s"}).Receipt
	if receipt.ActualSeconds < *receipt.PredictedSeconds*0.7 {
		t.Errorf("it was not throttled: %v s, and %v predicted", receipt.ActualSeconds, *receipt.PredictedSeconds)
	}
	r.audit(traffic)
}

func TestSteeringShowsInEachReplyAndInTheReceipt(t *testing.T) {
	r, traffic := usual(t)
	began := time.Now()
	r.underWay()
	for _, rate := range []int64{kib, 192 * kib} {
		job := r.expect(r.ebb(0, fmt.Sprintf("drain 4 --detach --rate %dB/s", rate)), api.JobRunning)
		if job.RateLimit == nil || job.ETASeconds == nil {
			t.Fatalf("at %d B/s there is no limit or no ETA: %+v", rate, job)
		}
		if *job.RateLimit != rate || math.Abs(*job.ETASeconds*float64(rate)/float64(job.BytesLeft)-1) > 0.01 {
			t.Errorf("at %d B/s the limit is %d, and %d bytes are to take %v s", rate, *job.RateLimit, job.BytesLeft, *job.ETASeconds)
		}
	}
	r.expect(r.ebb(0, "drain pause 4"), api.JobPaused)
	// Only resume ends a pause, which holds at any rate and keeps what is copied.
	r.expect(r.ebb(3, "drain 4 --rate unlimited --timeout 1s"), api.JobPaused)
	if job := r.expect(r.ebb(3, "drain status 4"), api.JobPaused); job.BytesLeft < history/4 || r.Network.Bytes(copies()) < 128*kib {
		t.Errorf("the pause did not hold: %+v", job)
	}
	if job := r.ebb(0, "drain resume 4"); job.State != api.JobRunning && job.State != api.JobDone {
		t.Errorf("resumed, it is %s", job.State)
	}
	job := r.finish(traffic)
	r.copiedOnce(job, 128*kib)

	receipt := job.Receipt
	if want := "rate set to 1 KiB/s; rate set to 192 KiB/s; paused; rate set to unlimited; resumed"; events(job) != want {
		t.Errorf("the events are %q, want %q", events(job), want)
	}
	if receipt.Started.Before(began) || receipt.Ended.After(time.Now()) || receipt.ActualSeconds < 1 || *receipt.PredictedSeconds < history/(128*kib) ||
		receipt.Bytes < history || receipt.CopiesVerified < 4 || receipt.Handovers < 2 || receipt.LongestPauseSeconds <= 0 || receipt.FewestCurrentCopies != 3 {
		t.Errorf("the receipt is %+v", receipt)
	}
}

func TestACancelDeletesPartialCopiesAndFreesTheirSpace(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	topic := e2etest.Topic(t, r.Cluster, workload.TopicSpec{Name: "large", Assignment: [][]int32{{4, 1, 2}}})
	r.must(topic.Fill(r.ctx, workload.Bulk(24*mib)))
	traffic := r.traffic(topic)
	segments := func(holds func(bytes int64) bool) {
		r.until(func() error {
			files, err := r.Node(3).Files()
			var bytes int64
			for path, size := range files {
				if strings.Contains(path, "/segments/") {
					bytes += size
				}
			}
			if err == nil && !holds(bytes) {
				err = fmt.Errorf("the receiver has %d bytes of segments", bytes)
			}
			return err
		})
	}
	r.steer(api.JobOptions{Rate: "1MiB/s"})
	segments(func(bytes int64) bool { return bytes > mib })
	r.expect(r.ebb(0, "drain cancel 4"), api.JobCancelled)
	segments(func(bytes int64) bool { return bytes == 0 })
	r.placed(topic, on(1, 2, 4))
	r.expect(r.ebb(3, "drain status 4"), api.JobCancelled)
	r.audit(traffic)
}

func TestExitCodes(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	r.orders()
	r.run(1, "drain 9")
	r.run(1, "drain status 9")
	r.run(1, "drain pause 4")
	r.run(2, "drain 4 --rate 0")
	r.run(2, "drain 4 --rate 1MB --within 1h")
	r.expect(r.ebb(0, "drain cancel 4"), api.JobNone)
	r.expect(r.ebb(3, "drain 4 --timeout 200ms --rate "+crawl), api.JobRunning)

	attached := func(end func(*os.Process)) int {
		cmd := r.Command(r.ctx, "drain", "4")
		progress, err := cmd.StderrPipe()
		r.must(err)
		r.must(cmd.Start())
		_, err = bufio.NewReader(progress).ReadString('\n')
		r.must(err)
		end(cmd.Process)
		_ = cmd.Wait() // the code says it
		return cmd.ProcessState.ExitCode()
	}
	if code := attached(func(p *os.Process) { r.must(p.Signal(os.Interrupt)) }); code != 130 {
		t.Errorf("interrupted, it exits with %d", code)
	}
	r.expect(r.ebb(3, "drain status 4"), api.JobRunning)
	if code := attached(func(*os.Process) { r.run(0, "drain cancel 4") }); code != 3 {
		t.Errorf("cancelled, it exits with %d", code)
	}

	r.run(0, "drain 4")
	r.run(0, "drain 4")
	r.run(0, "drain status 4")
	r.run(2, "topic create wide -r 4")
	r.expect(r.ebb(0, "drain cancel 4"), api.JobCancelled)
	r.run(3, "drain status 4")
	r.run(0, "topic create wide -r 4")
}

func TestAScheduledDrainStartsAtItsTimeAndPicksItsRate(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	topic := r.orders()
	job := r.expect(r.ebb(0, "drain 4 --detach --at +1h --within 100s"), api.JobScheduled)
	if rate := float64(*job.RateLimit); time.Until(job.StartsAt) < 50*time.Minute || math.Abs(rate*100/float64(job.BytesTotal)-1) > 0.02 {
		t.Errorf("the schedule is %+v at %v B/s", job, rate)
	}
	at := time.Now().Add(500 * time.Millisecond)
	r.progress(r.steer(api.JobOptions{At: at}), 32*kib)
	if text := r.run(2, "drain 4 --within 1ms").Stderr; !strings.Contains(text, "counts from the start") {
		t.Errorf("a deadline that has passed gives %q", text)
	}
	if receipt := r.drain(api.JobOptions{Rate: "unlimited"}).Receipt; receipt.Started.Before(at) {
		t.Errorf("it started at %v, before %v", receipt.Started, at)
	}

	r.run(0, "drain cancel 4")
	if receipt := r.ebb(0, "drain 3 --within 2s").Receipt; receipt.ActualSeconds < 1.5 {
		t.Errorf("it hurried: %+v", receipt)
	}
	r.intact(topic, history)
}

func TestALatencyLimitSlowsTheCopyAndSaysSo(t *testing.T) {
	r, traffic := usual(t)
	r.run(0, "drain 4 --detach --max-latency 1us --rate "+slow)
	job := r.wait(4, "a tenth of the rate", func(j api.Job) bool { return find(j, api.LatencyLimit, "slowed to 12.8 KiB/s: produce p99 is") != nil })
	r.expect(job, api.JobRunning)
	r.run(0, "drain 4 --detach --max-latency 1h")
	r.wait(4, "the full rate", func(j api.Job) bool { return find(j, api.LatencyLimit, "") == nil })
	r.finish(traffic)
}

func TestTopicsAreCreatedGrownTrimmedAndDeletedDuringADrain(t *testing.T) {
	r, traffic := usual(t)
	doomed, trimmed := r.topic("doomed", history, []int32{4}), r.topic("trimmed", history, []int32{4})
	r.underWay()
	r.steer(api.JobOptions{Rate: crawl})
	r.must(r.Client().CreateTopic(r.ctx, "new", client.TopicOptions{Partitions: 8}))
	r.must(r.Client().SetPartitions(r.ctx, "trimmed", 8))
	r.must(doomed.Delete(r.ctx))
	admin, cut := kadm.NewClient(r.kafka()), kadm.Offsets{}
	cut.AddOffset("trimmed", 0, history/kib-10, -1)
	deleted, err := admin.DeleteRecords(r.ctx, cut)
	r.must(err)
	r.must(deleted.Error())
	for _, name := range []string{"new", "trimmed"} {
		topic, err := r.Client().Topic(r.ctx, name)
		r.must(err)
		if slices.ContainsFunc(topic.Partitions[1:], func(p client.Partition) bool { return slices.Contains(p.Replicas, 4) }) {
			t.Errorf("the leaving node got new partitions: %+v", topic)
		}
	}
	r.finish(traffic)
	if text := r.run(0, "consume "+trimmed.Name+" -e --json").Stdout; strings.Count(text, "\n") != 10 {
		t.Errorf("%d records are left of 10", strings.Count(text, "\n"))
	}
}
