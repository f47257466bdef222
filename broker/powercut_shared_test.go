package broker

import (
	"cmp"
	"crypto/sha256"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// The store keeps its power, as another machine does, but is away during some cuts.
func TestPowerCutsWithASharedStore(t *testing.T) {
	seed, count := *cutSeed, cmp.Or(*cutCount, 3)
	t.Logf("replay the choices with: go test ./broker -run %s -cuts %d -cuts.seed %d", t.Name(), count, seed)
	dir := filepath.Join(t.TempDir(), "store")
	p, s := newPlant(t, seed), stream{topic: "moving", largeEvery: 40, keys: 1}
	p.check(os.Mkdir(dir, 0o750))
	p.check(p.latest().replicas.Load().SharedStore().Check(p.ctx, metadata.Store{URL: "file://" + dir}))
	p.check(p.propose(metadata.Command{Configure: &metadata.Configure{Set: map[string]string{"remote-store": "file://" + dir}}}))
	p.check(p.propose(metadata.Command{CreateTopic: &metadata.CreateTopic{Name: s.topic, ID: ids.Topic{1}, Factor: 2, Settings: map[string]string{
		"remote.storage.enable": "true", "segment.bytes": "200000", "segment.ms": "100", "local.retention.ms": "1",
	}}}))
	var writing sync.WaitGroup
	stopping, producer := make(chan struct{}), p.client()
	writing.Go(func() { p.write(producer, s, seed, stopping) })
	stop := sync.OnceFunc(func() { close(stopping); writing.Wait() })
	t.Cleanup(func() { p.cancel(); stop() })

	part := func() *metadata.Partition { return p.state().Topic(s.topic).Partitions[0] }
	offloadMore := func() {
		was := part().Uploaded()
		p.until("records to be only in the store", func() bool {
			now := part()
			return now.Leader != ids.NoNode && p.machines[now.Leader-1].running.Load().storage.Log(now.ID).Bounds().Start > was
		})
	}
	all := []activity{
		{name: "recording an upload", does: func(_ *machine, at moment) bool { return at.in("/metadata/") }, moments: 6},
		{name: "writing", does: func(_ *machine, at moment) bool { return at.in("/records/") }, moments: 20},
		{name: "receiving", does: func(m *machine, at moment) bool { return at.in("/records/") && m.receiving() }, moments: 4, provoke: (*plant).move},
	}
	for i := range count {
		offloadMore()
		a, everyNode := all[i%len(all)], p.random.IntN(3) == 0
		away := i%2 == 1 && i%len(all) != 0 // without the store there is no upload to record
		if away {
			p.check(os.Rename(dir, dir+".away"))
		}
		if p.cut(a, everyNode); away {
			p.check(os.Rename(dir+".away", dir))
		}
	}
	offloadMore()
	stop()

	acked := p.acked[s.name()]
	consumer := p.client(kgo.ConsumeTopics(s.topic))
	var held []receipt
	for len(held) == 0 || held[len(held)-1].offset < acked[len(acked)-1].offset {
		fetches := consumer.PollFetches(p.ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(held), len(acked), err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			held = append(held, receipt{ids.Offset(r.Offset), string(r.Key), sha256.Sum256(r.Value)})
		})
	}
	p.check(compare(held, acked, false))
	t.Logf("%d power cuts; %d acknowledged records read back, of which %d were uploaded", count, len(acked), part().Uploaded())
}
