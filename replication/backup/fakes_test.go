package backup

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPlace(t *testing.T) Place {
	place, err := ParsePlace(t.TempDir(), metadata.Store{})
	check(t, err)
	return place
}

func quiet(string) {}

// entry is a batch of one record. An empty value is a tombstone.
type entry struct {
	offset     ids.Offset
	epoch      ids.Epoch
	key, value string
}

func (e entry) batch() record.Batch {
	r := record.Record{Key: []byte(e.key)}
	if e.value != "" {
		r.Value = []byte(e.value)
	}
	b := record.Build([]record.Record{r})
	b.Stamp(e.offset, e.epoch)
	return b
}

// table is what a consumer makes of a compacted log.
func table(entries []entry) map[string]string {
	values := map[string]string{}
	for _, e := range entries {
		values[e.key] = e.value
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	return values
}

// fakeSource is a cluster with one log. Its replicas have the same history, and each has compacted it as far as it has.
type fakeSource struct {
	topic     ids.Topic
	compacted bool
	history   []entry
	start     ids.Offset
	epoch     ids.Epoch
	losses    Losses
	written   int
	// cleaned and purged are those of each replica.
	cleaned, purged [2]ids.Offset
	leader          int
	// before is called ahead of every call, and may fail it.
	before func() error
	// atCut is the history at the latest cut.
	atCut []entry
}

func newSource(compacted bool) *fakeSource {
	return &fakeSource{topic: ids.NewTopic(), compacted: compacted, before: func() error { return nil }}
}

func (s *fakeSource) end() ids.Offset { return ids.Offset(len(s.history)) }

func (s *fakeSource) write(key string, tombstone bool) {
	e := entry{offset: s.end(), epoch: s.epoch, key: key}
	s.written++
	if !tombstone {
		e.value = fmt.Sprint("value ", s.written)
	}
	s.history = append(slices.Clip(s.history), e)
}

func (s *fakeSource) epochAt(offset ids.Offset) ids.Epoch {
	if offset < 0 {
		return ids.NoEpoch
	}
	return s.history[offset].epoch
}

func (s *fakeSource) leaderHas(e entry) bool {
	cleaned := s.cleaned[s.leader]
	if e.offset >= cleaned {
		return true
	}
	replaced := slices.ContainsFunc(s.history[e.offset+1:cleaned], func(later entry) bool { return later.key == e.key })
	return !replaced && (e.value != "" || e.offset >= s.purged[s.leader])
}

func (s *fakeSource) Cut(context.Context) (Catalogue, error) {
	err := s.before()
	s.atCut = s.history
	log := Log{Remote: metadata.Remote{Start: s.start}, End: s.end(), Epoch: s.epochAt(s.end() - 1), Losses: s.losses}
	return Catalogue{Cluster: "one", Topics: []Topic{{ID: s.topic, Name: "t", Replicas: 1, Compacted: s.compacted, Logs: []Log{log}}}}, err
}

func (s *fakeSource) Read(_ context.Context, r Read) (Excerpt, error) {
	switch err := s.before(); {
	case err != nil:
		return Excerpt{}, err
	case r.Partition.Topic != s.topic:
		return Excerpt{Deleted: true}, nil
	case r.End > s.end() || s.epochAt(r.End-1) != r.Epoch:
		return Excerpt{Diverged: true}, nil
	case r.From < s.start:
		return Excerpt{Start: s.start}, nil
	}
	e := Excerpt{Start: s.start, Stretch: Stretch{From: r.From, Next: min(r.From+3, r.End), Arrived: 1 + int64(r.From)}}
	e.Purge = Purge{Below: s.purged[s.leader], Epoch: s.epoch}
	for _, kept := range s.history[e.From:e.Next] {
		if s.leaderHas(kept) {
			e.Batches = append(e.Batches, kept.batch()...)
		}
	}
	return e, nil
}

// fakeTarget takes one log.
type fakeTarget struct {
	mu         sync.Mutex
	start, end ids.Offset
	entries    []entry
	arrivals   []int64
	finished   bool
}

func (f *fakeTarget) Begin(_ context.Context, b Begin) (Begun, error) {
	return Begun{Topics: make([]ids.Topic, len(b.Catalogue.Topics))}, nil
}

func (f *fakeTarget) Append(_ context.Context, a Append) (ids.Offset, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.start = a.Start
	if a.From != f.end || a.Next == a.From {
		return f.end, nil
	}
	f.end = a.Next
	f.arrivals = append(f.arrivals, a.Arrived)
	for b := range a.Batches.All() {
		err := b.Each(func(r record.Record) error {
			f.entries = append(f.entries, entry{offset: r.Offset, epoch: b.Epoch(), key: string(r.Key), value: string(r.Value)})
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return f.end, nil
}

func (f *fakeTarget) Finish(context.Context, []ids.Topic) error {
	f.finished = true
	return nil
}

func restore(t *testing.T, from Place, number int) (*fakeTarget, error) {
	target := &fakeTarget{}
	_, err := Restore(t.Context(), from, target, RestoreOptions{Number: number, Note: quiet})
	return target, err
}
