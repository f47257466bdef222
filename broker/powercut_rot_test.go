package broker

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/internal/dbguard/rot"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/storage"
)

// Each power cut also flips a bit on one node. A topic with three replicas must
// lose nothing. One with a single replica may, but never silently.
func TestPowerCutsThatFlipBits(t *testing.T) {
	const perCluster = 10
	seed, count := *cutSeed, cmp.Or(*cutCount, 3)
	t.Logf("replay the choices with: go test ./broker -run %s -cuts %d -cuts.seed %d", t.Name(), count, seed)
	for first := 0; first < count; first += perCluster {
		t.Run(fmt.Sprint(first/perCluster), func(t *testing.T) {
			t.Parallel()
			p := newPlant(t, seed+uint64(first))
			p.rotting.Store(true)
			p.check(p.propose(metadata.Command{CreateTopic: &metadata.CreateTopic{
				Name: "three", ID: ids.Topic{1}, Factor: 3, Settings: map[string]string{"segment.bytes": "200000"},
			}}))
			producer := p.client()
			for round := range min(perCluster, count-first) {
				p.cutAndFlip(producer, round)
			}
		})
	}
}

func (p *plant) cutAndFlip(producer *kgo.Client, round int) {
	sole := p.writeSoleCopies(producer, round)
	three := stream{topic: "three", largeEvery: 10, keys: 1}
	var writing sync.WaitGroup
	stopping, seed := make(chan struct{}), p.random.Uint64()
	writing.Go(func() { p.write(producer, three, seed, stopping) })
	stop := sync.OnceFunc(func() { close(stopping); writing.Wait() })
	p.t.Cleanup(func() { p.cancel(); stop() })

	dead, kept := p.strike(activities()[p.random.IntN(2)], p.random.IntN(3) == 0)
	victim := dead[p.random.IntN(len(dead))]
	segments := victim.segmentsOf(sole)
	files := slices.Concat(rot.Files(victim.remains, "/data/records/db"), rot.Files(victim.remains, "/data/records/segments"))
	if round%4 == 2 {
		files = rot.Files(victim.remains, "/data/metadata")
	}
	flipped, err := rot.Flip(victim.remains, files, p.random, kept < 100)
	p.check(err)
	p.boot(dead...)
	stop()

	outcome := p.auditSoleCopies(sole)
	p.until("three whole replicas and voters", func() bool { return p.healed(three) })
	left := rot.Files(victim.disk.MemFS, "/data")
	for _, name := range segments {
		if !slices.ContainsFunc(left, func(other string) bool { return path.Base(other) == path.Base(name) }) {
			p.t.Errorf("%s was unlinked", name)
		}
	}
	p.t.Logf("node %d, %s: %s", victim.cfg.ID, flipped, outcome)
	p.check(p.propose(metadata.Command{DeleteTopic: &metadata.DeleteTopic{ID: p.state().Topic(sole).ID}}))
}

// writeSoleCopies makes a topic with one partition on each node. Its values are its name, over and over.
func (p *plant) writeSoleCopies(producer *kgo.Client, round int) (topic string) {
	topic = fmt.Sprintf("sole-%d.", round)
	p.check(p.propose(metadata.Command{CreateTopic: &metadata.CreateTopic{
		Name: topic, ID: ids.Topic{2, byte(round)}, Partitions: 3, Factor: 1,
	}}))
	for _, repeats := range []int{100, 5000, 15_000, 5000, 100} { // only 15,000 make a segment
		for partition := range int32(3) {
			r := &kgo.Record{Topic: topic, Partition: partition, Value: bytes.Repeat([]byte(topic), repeats)}
			p.check(producer.ProduceSync(p.ctx, r).FirstErr())
			name := stream{topic: topic, partition: partition}.name()
			p.acked[name] = append(p.acked[name], receipt{offset: ids.Offset(r.Offset), sum: sha256.Sum256(r.Value)})
		}
	}
	producer.PurgeTopicsFromProducing(topic)
	return topic
}

func (m *machine) segmentsOf(topic string) []string {
	return slices.DeleteFunc(rot.Files(m.remains, "/data/records/segments"), func(name string) bool {
		content, err := m.remains.UnsafeGetFileDataBuffer(name)
		m.plant.check(err)
		return !bytes.Contains(content, []byte(topic+topic))
	})
}

func (p *plant) auditSoleCopies(topic string) (outcome string) {
	outcome = "the sole copies are whole"
	for _, part := range p.state().Topic(topic).Partitions {
		acked := p.acked[stream{topic: topic, partition: part.ID.Index}.name()]
		m := p.machines[part.Replicas[0]-1]
		var held []receipt
		var err error
		p.until("a node that runs", func() bool {
			m.revive()
			held, err = m.read(part.ID)
			return !errors.Is(err, storage.ErrClosed)
		})
		p.check(isPrefix(held, acked))
		switch {
		case errors.Is(err, storage.ErrDamaged):
			outcome = "a sole copy is known to be damaged"
		case p.state().Topic(topic).Partitions[part.ID.Index].Lost():
			outcome = "a sole copy is known to be incomplete"
		case err != nil || len(held) < len(acked):
			p.t.Errorf("node %d silently holds %d of %d acknowledged records: %v", m.cfg.ID, len(held), len(acked), err)
		}
	}
	return outcome
}

func isPrefix(held, acked []receipt) error {
	if len(held) > len(acked) || !slices.Equal(held, acked[:len(held)]) {
		return errors.New("a replica holds records that were not acknowledged so")
	}
	return nil
}

// healed reads every replica, which also makes a node find damage that no client has met.
func (p *plant) healed(s stream) bool {
	whole := true
	for _, m := range p.machines {
		m.revive()
		held, err := m.read(p.state().Topic(s.topic).Partitions[0].ID)
		p.check(isPrefix(held, p.acked[s.name()]))
		whole = whole && err == nil && len(held) == len(p.acked[s.name()])
	}
	state := p.state()
	part := state.Topic(s.topic).Partitions[0]
	votes := func(m *machine) bool { return state.Votes(state.Node(ids.Node(m.cfg.ID))) }
	return whole && !part.Short() && len(part.Restarted) == 0 && votes(p.machines[0]) && votes(p.machines[1]) && votes(p.machines[2])
}

// revive starts a node again that has stopped over damage, as its supervisor would.
func (m *machine) revive() {
	select {
	case <-m.node.Done():
		if err := m.node.Close(); !errors.Is(err, storage.ErrDamaged) {
			m.plant.t.Errorf("node %d has stopped: %v", m.cfg.ID, err)
		}
		m.remains = m.disk.MemFS
		m.plant.boot(m)
	default:
		m.running.Store(m.node.latest.Load())
	}
}
