package broker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/record"
	"github.com/ebb/ebb/internal/release"
)

// plant is three embedded nodes whose power can be cut, with what was acknowledged to their clients.
type plant struct {
	t        *testing.T
	ctx      context.Context
	cancel   context.CancelFunc
	offers   sync.WaitGroup
	random   *rand.Rand
	machines []*machine
	trap     atomic.Pointer[trap]
	// rotting is set if bits are flipped, so that nodes are right to speak of damage.
	rotting atomic.Bool

	mu     sync.Mutex
	acked  map[string][]receipt // by partition, in order
	recent []string             // the last lines of all logs
}

type receipt struct {
	offset ids.Offset
	key    string
	sum    [sha256.Size]byte
}

// machine is one node across its power cuts.
type machine struct {
	plant *plant
	cfg   Config
	disk  *disk
	// remains is what the disk held at the cut, until the next boot.
	remains    *vfs.MemFS
	node       *Node
	running    atomic.Pointer[incarnation]
	truncating atomic.Bool
}

func newPlant(t *testing.T, seed uint64) *plant { return newPlantOf(t, seed, release.This()) }

func newPlantOf(t *testing.T, seed uint64, installed release.Release) *plant {
	ctx, cancel := context.WithCancel(t.Context())
	p := &plant{t: t, ctx: ctx, cancel: cancel, random: rand.New(rand.NewPCG(seed, 0)), acked: map[string][]receipt{}}
	var join []string
	for id := range int32(3) {
		cfg := Config{ID: id + 1, DataDir: "/data", Listen: steadyAddress(t), PeerListen: steadyAddress(t), release: installed}
		m := &machine{plant: p, remains: vfs.NewCrashableMem(), cfg: cfg}
		p.machines, join = append(p.machines, m), append(join, m.cfg.Listen)
	}
	for _, m := range p.machines {
		m.cfg.Join = join
	}
	t.Cleanup(func() {
		cancel()
		p.offers.Wait()
		p.trap.Store(nil)
		for _, m := range p.machines {
			m.disk.slow.open()
			if m.disk.dead.open(); m.node != nil {
				p.check(m.node.Close())
			}
		}
		// A finished test's cleanups stay reachable, and a long run has no room for the disks of all its clusters.
		p.machines = nil
		if t.Failed() {
			t.Log("\n" + strings.Join(p.recent, ""))
		}
	})
	p.boot(p.machines...)
	p.until("three voters", func() bool { return len(p.state().Voters) == 3 })
	return p
}

func (p *plant) check(err error) {
	if p.t.Helper(); err != nil {
		p.t.Error(err)
	}
}

func (p *plant) until(what string, holds func() bool) {
	p.t.Helper()
	await.Eventually(p.t, what, func() bool {
		if p.t.Failed() {
			p.t.Fatalf("the test has failed while waiting for %s", what)
		}
		return holds()
	})
}

func (p *plant) boot(machines ...*machine) {
	var booting sync.WaitGroup
	for _, m := range machines {
		booting.Go(m.boot)
	}
	if booting.Wait(); p.t.Failed() {
		p.t.FailNow()
	}
}

func (m *machine) boot() {
	m.disk, m.remains = &disk{MemFS: m.remains, watch: func(at moment) { m.plant.trap.Load().spring(m, at) }}, nil
	m.cfg.Logger = slog.New(slog.NewTextHandler(m, nil)).With("machine", m.cfg.ID)
	var err error
	if m.node, err = startOn(m.plant.ctx, m.disk, m.cfg); err == nil {
		m.running.Store(m.node.latest.Load())
	}
	m.plant.check(err)
}

// Write takes the node's log, in which a power cut must never pass for damage.
func (m *machine) Write(text []byte) (int, error) {
	p, line := m.plant, string(text)
	if strings.Contains(line, "cutting an uncommitted tail") {
		m.truncating.Store(true)
	}
	alarming := strings.Contains(line, "level=ERROR") || strings.Contains(line, "damaged") || strings.Contains(line, "aside")
	if alarming && !p.rotting.Load() {
		p.t.Error(line)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recent = append(p.recent[max(0, len(p.recent)-80):], line)
	return len(text), nil
}

// bury ends a node whose power was cut. Its syncs hang until it can tell nobody of them.
func (m *machine) bury() {
	last := m.running.Swap(nil)
	last.end(errClosed)
	last.member.Transport.Close()
	for last.member.Quorum.Sync(context.Background()) == nil {
	}
	replicas := last.replicas.Load()
	replicas.CatchUp()
	replicas.Close()
	m.disk.slow.open()
	m.disk.dead.open()
	m.plant.check(m.node.Close())
}

// latest is the running node that has applied the most metadata.
func (p *plant) latest() (latest *incarnation) {
	for _, m := range p.machines {
		if n := m.running.Load(); n != nil && (latest == nil || n.member.Quorum.State().Index > latest.member.Quorum.State().Index) {
			latest = n
		}
	}
	return latest
}

func (p *plant) state() *metadata.State { return p.latest().member.Quorum.State() }

func (p *plant) propose(command metadata.Command) error {
	_, err := p.latest().member.Quorum.Propose(p.ctx, command)
	return err
}

func (p *plant) client(options ...kgo.Opt) *kgo.Client {
	return newKafkaClient(p.t, append(options,
		kgo.SeedBrokers(p.machines[0].cfg.Join...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1), kgo.RequestRetries(1<<20),
		kgo.AlwaysRetryEOF(), // else it takes a cut before a connection's first answer for a missing login
		kgo.MetadataMinAge(20*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
}

// stream is a load on one partition. Every so many records, one is large enough to skip the database.
type stream struct {
	topic      string
	partition  int32
	largeEvery int
	keys       int
}

func (s stream) name() string { return fmt.Sprint(s.topic, "/", s.partition) }

func (p *plant) write(client *kgo.Client, s stream, seed uint64, stop <-chan struct{}) {
	source := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)})
	random := rand.New(source)
	for {
		r := &kgo.Record{Topic: s.topic, Partition: s.partition, Key: fmt.Append(nil, random.IntN(s.keys)), Value: make([]byte, 16+random.IntN(2000))}
		if random.IntN(s.largeEvery) == 0 {
			r.Value = make([]byte, 130<<10)
		}
		_, _ = source.Read(r.Value) // it never fails
		if err := client.ProduceSync(p.ctx, r).FirstErr(); err != nil {
			if !errors.Is(p.ctx.Err(), context.Canceled) {
				p.t.Errorf("writing to %s: %v", s.name(), err)
			}
			return
		}
		p.mu.Lock()
		p.acked[s.name()] = append(p.acked[s.name()], receipt{ids.Offset(r.Offset), string(r.Key), sha256.Sum256(r.Value)})
		p.mu.Unlock()
		select {
		case <-stop:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (p *plant) count(s stream) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.acked[s.name()])
}

// audit reads every replica by itself, and returns how many records were acknowledged.
func (p *plant) audit() (records int) {
	p.until("every replica to be in sync", func() bool {
		for _, part := range p.state().Partitions() {
			if part.Move != nil || part.Short() || len(part.Restarted) > 0 {
				return false
			}
		}
		return true
	})
	for topic, part := range p.state().Partitions() {
		name := topic.PartitionName(part.ID.Index)
		want := p.acked[name]
		records += len(want)
		for _, id := range part.Replicas {
			held, err := p.machines[id-1].read(part.ID)
			if err = errors.Join(err, compare(held, want, topic.Config.Compact)); err != nil {
				p.t.Errorf("%s on node %d: %v", name, id, err)
			}
		}
	}
	return records
}

// unconfirmed is the key of records that were written with acks=1, and may or may not be there.
const unconfirmed = "unconfirmed"

func (m *machine) read(id ids.Partition) (held []receipt, err error) {
	log := m.running.Load().storage.Log(id)
	for from, end := log.Bounds().Start, log.Bounds().End; from < end; {
		chunk, err := log.Read(nil, from, end, 1<<20)
		if err != nil {
			return held, err
		}
		for batch := range chunk.Batches.All() {
			if err := batch.Each(func(r record.Record) error {
				if string(r.Key) != unconfirmed {
					held = append(held, receipt{r.Offset, string(r.Key), sha256.Sum256(r.Value)})
				}
				return nil
			}); err != nil {
				return held, err
			}
		}
		from = chunk.Next
	}
	return held, nil
}

// compare holds a log to what was acknowledged. Compaction may drop all but a key's last record.
func compare(held, acked []receipt, compacted bool) error {
	for i, want := range acked {
		if len(held) > 0 && held[0] == want {
			held = held[1:]
		} else if !compacted || !slices.ContainsFunc(acked[i+1:], func(r receipt) bool { return r.key == want.key }) {
			return fmt.Errorf("the record that was acknowledged at offset %d is lost", want.offset)
		}
	}
	if len(held) > 0 {
		return fmt.Errorf("offset %d holds a record that was not acknowledged there", held[0].offset)
	}
	return nil
}
