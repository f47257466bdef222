package workload

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/checker"
	"github.com/ebb/ebb/internal/await"
)

// AwaitCoverage waits until every ending of the scripts has come about, and compaction has dropped something.
// Short of that, an audit proves less.
func (l *Transactions) AwaitCoverage(ctx context.Context) error {
	client, err := NewClient(l.plain.brokers, namingVersions())
	if err != nil {
		return err
	}
	defer client.Close()
	return await.Until(ctx, func() error {
		if err := l.Err(); err != nil {
			return await.Never(err)
		}
		ended := l.Ended()
		for _, w := range l.transactors {
			for _, ending := range w.Endings {
				if ended[ending] == 0 {
					return errors.Join(fmt.Errorf("no transaction has come to its %s", ending), l.err())
				}
			}
		}
		return l.compacted.checkCompacted(ctx, client)
	})
}

// checkCompacted fails unless the first partition has a gap.
func (t *Topic) checkCompacted(ctx context.Context, client *kgo.Client) error {
	partitions, err := t.Partitions(ctx)
	if err != nil {
		return err
	}
	records, err := scan(ctx, client, t.Name, partitions[0], uncommitted)
	if err != nil {
		return err
	}
	if n := len(records); n == 0 || records[n-1].Offset < int64(n) {
		return fmt.Errorf("nothing of %s was compacted", t.Name)
	}
	return nil
}

// Audit ends the load, reads its topics from their leaders, and has the checker judge all that was seen.
func (l *Transactions) Audit(ctx context.Context) (checker.Report, error) {
	return l.audit(ctx, (*Topic).visitLeaders)
}

// AuditReplicas is Audit for every replica, on the terms of Keyed.CheckReplicas.
func (l *Transactions) AuditReplicas(ctx context.Context) (checker.Report, error) {
	return l.audit(ctx, (*Topic).visitReplicas)
}

func (l *Transactions) audit(ctx context.Context, tour func(*Topic, context.Context, visitor) error) (checker.Report, error) {
	if err := l.settle(ctx); err != nil {
		return checker.Report{}, errors.Join(l.Err(), err)
	}
	client, err := NewClient(l.plain.brokers, namingVersions())
	if err != nil {
		return checker.Report{}, err
	}
	defer client.Close()
	for _, t := range l.topics() {
		err := tour(t, ctx, func(partition int32, wanted func(Partition) bool) error {
			return t.atLeader(ctx, partition, wanted, func(p Partition) error { return l.readBack(ctx, client, t, p) })
		})
		if err != nil {
			return checker.Report{}, errors.Join(l.Err(), err)
		}
	}
	report := l.ledger.Report()
	if err := report.Err(); err != nil {
		return report, fmt.Errorf("the transactions of %s: %w", l.plain.Name, err)
	}
	return report, l.Err()
}

// settle waits until the producers have stopped, no transaction is open, and the consumer has read them all.
func (l *Transactions) settle(ctx context.Context) error {
	defer context.AfterFunc(ctx, l.cancel)()
	l.Quiet()
	l.writing.Wait()
	if ctx.Err() != nil {
		return errors.Join(fmt.Errorf("a transaction hangs, and its producer with it: %w", context.Cause(ctx)), l.err())
	}
	end, err := l.Milestone(ctx)
	if err != nil {
		return err
	}
	err = await.Until(ctx, func() error {
		_, err := l.Behind(ctx, end)
		return err
	})
	if err != nil {
		return err
	}
	for _, w := range l.transactors {
		if !w.Varied {
			continue
		}
		if err := w.fetchOffset(ctx); err != nil {
			return err
		}
	}
	if l.tail == nil {
		return nil
	}
	return l.tail.reach(ctx, end.ends)
}

func (l *Transactions) readBack(ctx context.Context, client *kgo.Client, t *Topic, p Partition) error {
	records, err := scan(ctx, client, t.Name, p, committed)
	if err != nil {
		return err
	}
	view := l.ledger.NewView(fmt.Sprint("node ", p.Leader), checker.Lane{Topic: t.Name, Partition: p.Partition})
	for _, r := range records {
		show(view, r)
	}
	return nil
}
