package drains_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/e2e/e2etest"
)

// This is Redpanda's expired marker. A replica that missed the abort would join the aborted record to the producer's next commit.
func TestAReplicaThatIsAwayWhileAMarkerExpiresReadsAsTheOthersDo(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	table := e2etest.Topic(t, r.Cluster, workload.TopicSpec{Name: "table", Assignment: [][]int32{{4, 1, 2}}, Configs: map[string]string{
		"cleanup.policy": "compact", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0", "segment.ms": "100",
	}})
	plain := r.kafka(kgo.DefaultProduceTopic("table"))
	ledger := r.kafka(kgo.DefaultProduceTopic("table"), kgo.TransactionalID("ledger"))
	put := func(producer *kgo.Client, key string) int64 {
		written, err := producer.ProduceSync(r.ctx, &kgo.Record{Key: []byte(key), Value: []byte("value")}).First()
		r.must(err)
		return written.Offset
	}
	keysAt := func(isolation kgo.IsolationLevel) []string { return r.keysUpTo(put(plain, "end"), isolation) }

	r.must(ledger.BeginTransaction())
	put(ledger, "aborted")
	r.Node(4).Kill()
	r.must(ledger.EndTransaction(r.ctx, kgo.TryAbort))
	r.must(ledger.BeginTransaction())
	put(ledger, "committed")
	r.must(ledger.EndTransaction(r.ctx, kgo.TryCommit))
	// One pass drops the aborted record, and each later one could drop its marker.
	for pass := range 3 {
		key := fmt.Sprint("pass ", pass)
		put(plain, key)
		put(plain, key)
		r.until(func() error {
			keys := keysAt(kgo.ReadUncommitted())
			if slices.Contains(keys, "aborted") || slices.Contains(keys[slices.Index(keys, key)+1:], key) {
				return errors.New("the log is not compacted yet")
			}
			return nil
		})
	}

	want := []string{"committed", "pass 0", "pass 1", "pass 2"}
	if got := keysAt(kgo.ReadCommitted()); !slices.Equal(got, want) {
		t.Fatalf("a replica that stayed serves %q", got)
	}
	r.must(r.Node(4).Start(r.ctx))
	r.must(table.WaitFor(r.ctx, func(p workload.Partition) error {
		if p.Leader != 4 {
			return errors.New("node 4 does not lead again yet")
		}
		return nil
	}))
	if got := slices.Compact(keysAt(kgo.ReadCommitted())); !slices.Equal(got, want) {
		t.Fatalf("the replica that was away serves %q", got)
	}
}

// keysUpTo reads the table as far as an offset, and leaves out the key "end".
func (r *rig) keysUpTo(last int64, isolation kgo.IsolationLevel) (keys []string) {
	reader := r.kafka(kgo.ConsumeTopics("table"), kgo.FetchIsolationLevel(isolation))
	defer reader.Close()
	for at := int64(-1); at < last; {
		fetches := reader.PollFetches(r.ctx)
		r.must(fetches.Err())
		for _, record := range fetches.Records() {
			at = record.Offset
			if string(record.Key) != "end" {
				keys = append(keys, string(record.Key))
			}
		}
	}
	return keys
}
