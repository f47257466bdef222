package backups

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/internal/await"
)

// The pipeline is a group that reads input in transactions, of which it aborts some. For each record it writes a receipt to
// any partition of receipts, and its offset to latest, which is compacted. So any half of a transaction shows.
const input, receipts, latest, group = "input", "receipts", "latest", "pipeline"

type pipeline struct {
	commits atomic.Int64
	// stop returns once the last transaction has ended.
	stop func()
}

func (s *site) runPipeline() *pipeline {
	session, err := kgo.NewGroupTransactSession(append(s.Login(),
		kgo.SeedBrokers(s.Addresses()...), kgo.TransactionalID(group), kgo.ConsumerGroup(group), kgo.ConsumeTopics(input),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMinAge(20*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.RequestRetries(1000))...)
	s.must(err)
	p := &pipeline{}
	running, cancel := context.WithCancel(s.ctx)
	ended := make(chan error, 1)
	go func() { ended <- p.run(s.ctx, running, session) }()
	p.stop = func() {
		cancel()
		s.must(<-ended)
		session.Close()
	}
	return p
}

func (p *pipeline) run(ctx, running context.Context, session *kgo.GroupTransactSession) error {
	for turn := 1; ; turn++ {
		fetches := session.PollRecords(running, 50)
		if await.IsClosed(running.Done()) {
			return nil
		}
		if err := session.Begin(); err != nil {
			return err
		}
		var written []*kgo.Record
		for r := range fetches.RecordsAll() {
			written = append(written,
				&kgo.Record{Topic: receipts, Partition: int32(r.Offset % 3), Value: fmt.Append(nil, r.Partition, r.Offset)},
				&kgo.Record{Topic: latest, Key: fmt.Append(nil, r.Partition), Value: fmt.Append(nil, r.Offset)})
		}
		if err := session.ProduceSync(ctx, written...).FirstErr(); err != nil {
			return err
		}
		committed, err := session.End(ctx, turn%5 != 0)
		if err != nil {
			return err
		}
		if committed {
			p.commits.Add(1)
		}
	}
}

func (s *site) awaitCommits(p *pipeline, more int64) {
	s.Helper()
	wanted := p.commits.Load() + more
	await.Eventually(s, "the pipeline to commit", func() bool { return p.commits.Load() >= wanted })
}

// positions has the group's offset in each partition of input.
func (s *site) positions() map[int32]int64 {
	fetched, err := s.admin.FetchOffsets(s.ctx, group)
	s.must(err)
	positions := map[int32]int64{}
	for partition, o := range fetched[input] {
		positions[partition] = o.At
	}
	return positions
}

// checkReceipts wants exactly one receipt for each record before the group's offsets, and none for any other.
func (s *site) checkReceipts() {
	s.Helper()
	counts := map[string]int{}
	for _, entries := range s.read(receipts) {
		for _, e := range entries {
			counts[e.value]++
		}
	}
	positions, ends := s.positions(), s.ends(input)
	if len(positions) == 0 {
		s.Fatal("the group has no offsets")
	}
	for partition, position := range positions {
		if position > ends[partition] {
			s.Errorf("the group is at %d in partition %d, which ends at %d", position, partition, ends[partition])
		}
		for offset := range position {
			receipt := fmt.Sprint(partition, offset)
			if counts[receipt] != 1 {
				s.Fatalf("record %s has %d receipts, and the group is at %d", receipt, counts[receipt], position)
			}
			delete(counts, receipt)
		}
	}
	if len(counts) > 0 {
		s.Fatalf("there are receipts beyond the group's offsets %v: %v", positions, counts)
	}
}

// checkLatest wants the compacted topic to agree with the group's offsets.
func (s *site) checkLatest() {
	s.Helper()
	next := map[int32]int64{}
	for _, e := range s.read(latest)[0] {
		partition, _ := strconv.Atoi(e.key)
		offset, _ := strconv.ParseInt(e.value, 10, 64)
		next[int32(partition)] = offset + 1
	}
	if positions := s.positions(); !maps.Equal(next, positions) {
		s.Errorf("the compacted topic says %v, and the group is at %v", next, positions)
	}
}

// finishPipeline has the group go on to the end, with the transactional id that it had in the lost cluster.
func (s *site) finishPipeline() {
	s.Helper()
	s.write(input, 30)
	p := s.runPipeline()
	ends := s.ends(input)
	await.Eventually(s, "the group to reach the end", func() bool { return maps.Equal(s.positions(), ends) })
	p.stop()
	s.checkReceipts()
}
