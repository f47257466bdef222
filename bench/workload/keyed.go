package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
)

// Each partition gets keyedBatch records of keyedValueSize bytes every keyedInterval.
const keyedBatch, keyedValueSize, keyedInterval = 12, 1024, 200 * time.Millisecond

// Keyed is a load on a compacted topic, which sets, replaces and deletes keys.
type Keyed struct {
	Topic *Topic

	client    *kgo.Client
	liveKeys  int
	tolerated []checker.Kind
	shards    []*shard
	cancel    context.CancelFunc
	closing   sync.Once
	writers   sync.WaitGroup
}

// shard is the writer of one partition.
type shard struct {
	partition int32
	// turn is held by a write or a check, and guards what follows. Unlike a mutex, it can be waited for with a deadline.
	turn     chan struct{}
	table    *checker.Table
	random   *rand.Rand
	live     []string
	values   checker.ID
	cleaning checker.Cleaning // the most that a check has seen
}

// WriteKeys starts such a load, in which about liveKeys keys of each partition have a value.
// Its checks pass over the tolerated kinds of fault. Stop must follow.
func (t *Topic) WriteKeys(ctx context.Context, liveKeys int, tolerated ...checker.Kind) (*Keyed, error) {
	client, err := NewClient(t.brokers, append(Writes{}.withDefaults().clientOptions(), namingVersions())...)
	if err != nil {
		return nil, err
	}
	k := &Keyed{Topic: t, client: client, liveKeys: liveKeys, tolerated: tolerated}
	ctx, k.cancel = context.WithCancel(ctx)
	for p := range int32(len(t.acked)) {
		s := &shard{partition: p, turn: make(chan struct{}, 1), table: checker.NewTable(p), random: rand.New(rand.NewPCG(uint64(p), 0))}
		k.shards = append(k.shards, s)
		k.writers.Go(func() {
			err := k.write(ctx, s, liveKeys)
			for err == nil {
				err = errors.Join(await.Sleep(ctx, keyedInterval), k.write(ctx, s, keyedBatch))
			}
		})
	}
	return k, nil
}

func (s *shard) take(ctx context.Context) error {
	select {
	case s.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("a write to partition %d has no answer: %w", s.partition, context.Cause(ctx))
	}
}

func (s *shard) release() { <-s.turn }

// next adds a key while there are too few, and otherwise replaces or deletes one.
func (s *shard) next(liveKeys int) checker.Entry {
	s.values++
	if len(s.live) < liveKeys {
		s.live = append(s.live, fmt.Sprint("k", s.values))
		return checker.Entry{Key: s.live[len(s.live)-1], Value: s.values}
	}
	i := s.random.IntN(len(s.live))
	e := checker.Entry{Key: s.live[i], Value: s.values}
	if s.random.IntN(2) == 0 {
		e.Value = checker.Tombstone
		s.live = slices.Delete(s.live, i, i+1)
	}
	return e
}

// write sends so many records and waits for their answers. It fails only when ctx ends.
func (k *Keyed) write(ctx context.Context, s *shard, count int) error {
	if err := s.take(ctx); err != nil {
		return err
	}
	defer s.release()
	entries := map[*kgo.Record]checker.Entry{}
	var records []*kgo.Record
	for range count {
		e := s.next(k.liveKeys)
		r := &kgo.Record{Topic: k.Topic.Name, Partition: s.partition, Key: []byte(e.Key)}
		if e.Value != checker.Tombstone {
			r.Value = make([]byte, keyedValueSize)
			checker.Value{ID: e.Value}.Encode(r.Value)
		}
		entries[r], records = e, append(records, r)
	}
	for _, result := range k.client.ProduceSync(ctx, records...) {
		e := entries[result.Record]
		if result.Err != nil {
			s.table.InDoubt(e.Key)
			continue
		}
		e.Offset = result.Record.Offset
		s.table.Acknowledged(e)
		k.Topic.acked[s.partition].Store(e.Offset + 1)
	}
	return context.Cause(ctx)
}

// Check reads each partition from its leader, and fails if a deleted key has a value or a latest value is gone.
func (k *Keyed) Check(ctx context.Context) error {
	return k.Topic.visitLeaders(ctx, k.checker(ctx))
}

func (k *Keyed) checker(ctx context.Context) visitor {
	return func(partition int32, wanted func(Partition) bool) error {
		return k.check(ctx, k.shards[partition], wanted)
	}
}

// check holds back the partition's writes, and judges the first leader that is wanted.
func (k *Keyed) check(ctx context.Context, s *shard, wanted func(Partition) bool) error {
	if err := s.take(ctx); err != nil {
		return fmt.Errorf("checking %s: %w", k.Topic.Name, err)
	}
	defer s.release()
	return k.Topic.atLeader(ctx, s.partition, wanted, func(p Partition) error {
		cleaning, report, err := k.judge(ctx, s.table, p)
		if err != nil {
			return err
		}
		if err := report.Err(k.tolerated...); err != nil {
			return await.Never(fmt.Errorf("%s: %w", k.Topic.where(p), err))
		}
		s.cleaning.Compacted = max(s.cleaning.Compacted, cleaning.Compacted)
		s.cleaning.Purged = max(s.cleaning.Purged, cleaning.Purged)
		return nil
	})
}

// judge scans a second time only to confirm a fault.
func (k *Keyed) judge(ctx context.Context, table *checker.Table, p Partition) (checker.Cleaning, checker.Report, error) {
	first, err := k.entries(ctx, p)
	if err != nil {
		return checker.Cleaning{}, checker.Report{}, err
	}
	cleaning, report := table.Judge(first, first)
	if report.Err() == nil {
		return cleaning, report, nil
	}
	second, err := k.entries(ctx, p)
	cleaning, report = table.Judge(first, second)
	return cleaning, report, err
}

func (k *Keyed) entries(ctx context.Context, p Partition) ([]checker.Entry, error) {
	records, err := scan(ctx, k.client, k.Topic.Name, p, uncommitted)
	var entries []checker.Entry
	for _, r := range records {
		value, intact := checker.Decode(r.Value)
		if r.Value != nil && !intact {
			return nil, await.Never(fmt.Errorf("%s/%d has bytes that nobody wrote at offset %d", r.Topic, r.Partition, r.Offset))
		}
		entries = append(entries, checker.Entry{Offset: r.Offset, Key: string(r.Key), Value: value.ID})
	}
	return entries, err
}

// CheckReplicas is Check for every replica. Only leaders can be read, so it makes each lead in turn.
// No node may be down, draining or in maintenance, and no replica may be moving.
func (k *Keyed) CheckReplicas(ctx context.Context) error {
	return k.Topic.visitReplicas(ctx, k.checker(ctx))
}

// Cleaning is what compaction had dropped at the checks so far. No check may be running.
func (k *Keyed) Cleaning() (sum checker.Cleaning) {
	for _, s := range k.shards {
		sum.Compacted += s.cleaning.Compacted
		sum.Purged += s.cleaning.Purged
	}
	return sum
}

// Stop ends the load at once. It may be called again.
func (k *Keyed) Stop() {
	k.cancel()
	k.closing.Do(k.client.Close)
	k.writers.Wait()
}
