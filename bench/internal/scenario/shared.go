package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

func sharedScenarios() (scenarios []Scenario) {
	for _, size := range []int64{1, 10} {
		scenarios = append(scenarios, Scenario{
			Name: fmt.Sprint("shared-", size),
			Title: fmt.Sprintf("A node whose replicas amount to %d GiB, with their history in a shared directory, "+
				"is drained at the default settings under 2 MiB/s of writes, and destroyed.", size),
			Targets: []result.Target{atMost(drainTime, 5, "s"), atMost(clientErrors, 0, ""), atMost(lost, 0, "")},
			run:     func(t *trial) { t.drainShared(size * gib) },
		})
	}
	return scenarios
}

func (t *trial) drainShared(bytes int64) {
	// A node has three quarters of the partitions, so 10 GiB take 13.4 in the
	// store. Writing in rounds keeps the three local copies to about 4 GiB.
	const round, onDisks = 512 * mib, 1536 * mib
	store, err := os.MkdirTemp(t.Dir, "ebb-store-")
	t.must(err)
	t.cleanups = append(t.cleanups, func() error { return os.RemoveAll(store) })
	store, err = filepath.Abs(store)
	t.must(err)
	c := t.startEbb(testbed.Options{Nodes: 4})
	_, err = c.Client().SetSettings(t.ctx, map[string]string{"remote-store": "file://" + store})
	t.must(err)
	d := t.useEbb(c)
	d.adapt = func(spec *workload.TopicSpec) {
		// A segment leaves the disk only as a whole.
		spec.Configs = map[string]string{"remote.storage.enable": "true", "local.retention.ms": "1000", "segment.bytes": fmt.Sprint(16 * mib)}
	}
	topic := t.topic(d, 24, 3)
	leaving := t.pick(c, false)
	for bytes = t.size(bytes); t.held(topic, leaving.ID) < bytes; {
		t.must(await.Until(t.ctx, func() error { return t.holdLessThan(c, onDisks) }))
		t.must(topic.Fill(t.ctx, workload.Bulk(min(round, max(mib, (bytes-t.held(topic, leaving.ID))*4/3)))))
	}

	traffic := t.traffic(topic, workload.Writes{Rate: 2 * mib / kib})
	t.hold(53 * time.Second) // With the waits of traffic and undergo, that is a minute.
	var job api.Job
	held := t.held(topic, leaving.ID)
	e := t.undergo(traffic.Producer, "drain", func() {
		job, err = leaving.Drain(t.ctx, api.JobOptions{})
		t.must(err)
	})
	t.recordSeconds(drainTime, e.took)
	t.record("the node's replicas", float64(held)/mib, "MiB")
	t.record("to copy", float64(job.BytesTotal)/mib, "MiB")
	t.must(leaving.Stop(t.ctx))
	t.must(leaving.Wipe())
	t.must(traffic.Producer.WaitMore(t.ctx, 500))
	t.finish(traffic)
	t.recordEvent(e)
}

func (t *trial) holdLessThan(c *testbed.Cluster, limit int64) error {
	var total int64
	for _, n := range c.Nodes() {
		used, err := n.Metric(t.ctx, "ebb_storage_record_bytes")
		if err != nil {
			return err
		}
		total += int64(used)
	}
	if total > limit {
		return fmt.Errorf("the nodes still hold %d MiB", total/mib)
	}
	return nil
}
