package sharedstore

import (
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/replication/tier/tiertest"
)

// This is Redpanda's 7819. The uploads end inside an aborted transaction, and the only replica left has begun there.
func (s *site) abortAcrossTheEndOfUploads() {
	s.useS3()
	s.create(1, "")
	leaving := s.partition().Leader
	aborted, committed := s.client(kgo.TransactionalID("aborted")), s.client(kgo.TransactionalID("committed"))
	put := func(producer *kgo.Client, text string) {
		s.must(producer.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Value: []byte(text)}).FirstErr())
	}
	s.must(aborted.BeginTransaction())
	s.must(committed.BeginTransaction())
	put(aborted, string(value(0)))
	put(s.kafka, "plain, uploaded")
	put(committed, "committed")
	put(aborted, "aborted")
	s.must(aborted.EndTransaction(s.ctx, kgo.TryAbort))

	// The open transaction holds the uploads back at offset 2.
	s.set(shared)
	await.Eventually(s, "only the rest to be left to copy", func() bool {
		left := s.toCopy(leaving)
		return left > 0 && left < valueSize
	})
	s.Inflict(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPut && tiertest.SlowDown(w, r)
	})
	_, err := s.ebb.Drain(s.ctx, leaving, api.JobOptions{})
	s.must(err)
	if job, err := s.ebb.WaitDrain(s.ctx, leaving, nil); err != nil || !job.SafeToStop {
		s.Fatalf("%+v: %v", job, err)
	}
	s.must(committed.EndTransaction(s.ctx, kgo.TryCommit))
	s.crash(leaving)
	put(s.kafka, "last")

	for from, want := range map[int64][]string{0: {"plain, uploaded", "committed", "last"}, 2: {"committed", "last"}} {
		if got := s.readCommitted(from); !slices.Equal(got, want) {
			s.Errorf("from offset %d it reads %q", from, got)
		}
	}
	if objects := s.objects(); len(objects) != 1 {
		s.Errorf("the store holds %q, so the uploads have not ended inside the transaction", objects)
	}
}

// readCommitted reads as far as the value "last".
func (s *site) readCommitted(from int64) (values []string) {
	start := map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(from)}}
	reader := s.client(kgo.ConsumePartitions(start), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for !slices.Contains(values, "last") {
		fetches := reader.PollFetches(s.ctx)
		s.must(fetches.Err())
		for _, r := range fetches.Records() {
			values = append(values, string(r.Value))
		}
	}
	return values
}
