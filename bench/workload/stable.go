package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
)

func (t *Topic) lanes() []checker.Lane {
	lanes := make([]checker.Lane, len(t.acked))
	for p := range lanes {
		lanes[p] = checker.Lane{Topic: t.Name, Partition: int32(p)}
	}
	return lanes
}

// stableEnds asks once for the last stable offset of each partition.
func (t *Topic) stableEnds(ctx context.Context) (map[int32]int64, error) {
	listed, err := kadm.NewClient(t.client).ListCommittedOffsets(ctx, t.Name)
	if err := cmp.Or(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("listing the last stable offsets of %s: %w", t.Name, err)
	}
	stable := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { stable[o.Partition] = o.Offset })
	return stable, nil
}

// stableOffset waits until no transaction has a group's offset in partition 0 pending, and returns it, or -1.
// It names the partition, since an answer for all leaves out one whose first offset is pending.
func (t *Topic) stableOffset(ctx context.Context, group string) (offset int64, err error) {
	err = await.Until(ctx, func() error {
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Group, request.RequireStable = group, true
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: t.Name, Partitions: []int32{0}}}
		response, err := request.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return errors.Join(errors.New("the answer lacks the partition"), kerr.ErrorForCode(response.ErrorCode))
		}
		answer := response.Topics[0].Partitions[0]
		offset = answer.Offset
		return kerr.ErrorForCode(cmp.Or(response.ErrorCode, answer.ErrorCode))
	})
	if err != nil {
		return 0, fmt.Errorf("fetching the stable offset of group %s: %w", group, err)
	}
	return offset, nil
}

// Milestone is where a load of transactions stood at some time. If none hangs, it gets past that.
type Milestone struct {
	ends map[checker.Lane]int64
	// commits has the producers that should soon commit again.
	commits map[*transactor]int64
}

// Milestone notes the present ends, and how often each producer has committed.
func (l *Transactions) Milestone(ctx context.Context) (Milestone, error) {
	m := Milestone{ends: map[checker.Lane]int64{}, commits: map[*transactor]int64{}}
	for _, t := range l.topics() {
		ends, err := t.Ends(ctx)
		if err != nil {
			return Milestone{}, err
		}
		for _, lane := range t.lanes() {
			m.ends[lane] = ends[lane.Partition]
		}
	}
	for _, w := range l.transactors {
		if !w.abandons() && !await.IsClosed(l.stopping) {
			m.commits[w] = w.commits.Load()
		}
	}
	return m, nil
}

// Behind counts and names the partitions whose last stable offset is short of a milestone,
// and the producers that have not committed since.
func (l *Transactions) Behind(ctx context.Context, m Milestone) (int64, error) {
	var behind []error
	for _, t := range l.topics() {
		stable, err := t.stableEnds(ctx)
		if err != nil {
			return int64(len(m.ends) + len(m.commits)), err
		}
		for _, lane := range t.lanes() {
			if at := stable[lane.Partition]; at < m.ends[lane] {
				behind = append(behind, fmt.Errorf("a transaction hangs in %v: the last stable offset is %d, and the end was %d", lane, at, m.ends[lane]))
			}
		}
	}
	for w, commits := range m.commits {
		if w.commits.Load() == commits {
			behind = append(behind, fmt.Errorf("%s commits nothing", w.id))
		}
	}
	return int64(len(behind)), errors.Join(behind...)
}
