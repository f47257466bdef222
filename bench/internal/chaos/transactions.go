package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/internal/await"
)

// transactions is the transactional load of one round, with its topics.
type transactions struct {
	*workload.Transactions
	plain, compacted *workload.Topic
}

// scripts gives each protocol two brisk producers, and one that leaves every other transaction to its timeout.
func scripts() (all []workload.Script) {
	ordinary := []workload.Ending{workload.Commit, workload.Commit, workload.Abort, workload.Commit}
	rare := []workload.Ending{workload.Fence, workload.Commit, workload.Commit, workload.Vanish}
	for _, old := range []bool{false, true} {
		// A brisk producer's timeout outlasts any wait for planned work.
		brisk := workload.Script{OldProtocol: old, Varied: true, Timeout: patience, Rest: 300 * time.Millisecond}
		brisk.Endings = slices.Concat(ordinary, rare, ordinary, ordinary)
		slow := workload.Script{OldProtocol: old, Varied: true, Timeout: 1500 * time.Millisecond, Rest: 6 * time.Second}
		slow.Endings = []workload.Ending{workload.Commit, workload.Abandon}
		all = append(all, brisk, brisk, slow)
	}
	return all
}

// startTransactions adds them to the round's load, unless it has them or the cluster's level is too low.
func (r *run) startTransactions(ctx context.Context, round int) error {
	l := r.load
	if r.mixed || l.transactions != nil {
		return nil
	}
	t := &transactions{}
	err := patiently(ctx, "creating the topics of transactions", func(ctx context.Context) (err error) {
		spec := workload.TopicSpec{Name: fmt.Sprint("txns-", round), Partitions: 4, Configs: r.topicSettings()}
		t.plain, err = workload.CreateTopic(ctx, r.cluster, spec)
		if err != nil {
			return err
		}
		l.closers = append(l.closers, t.plain.Close)
		// Segments are sealed so often that compaction meets open transactions.
		spec = workload.TopicSpec{Name: fmt.Sprint("txn-keys-", round), Partitions: 2, Configs: compactedSettings()}
		spec.Configs["segment.ms"] = "1000"
		t.compacted, err = workload.CreateTopic(ctx, r.cluster, spec)
		if err != nil {
			return err
		}
		l.closers = append(l.closers, t.compacted.Close)
		return nil
	})
	if err != nil {
		return err
	}
	t.Transactions = t.plain.Transact(ctx, t.compacted, scripts()...)
	l.transactions = t
	l.closers = append(l.closers, t.Close)
	return t.Follow(ctx, (&workload.Rack{Name: otherRack}).Options()...)
}

// disturb comes before anything that is not planned work. Transactions may then fail, until they are seen to flow again.
func (l *load) disturb() {
	if l.transactions != nil {
		l.transactions.Disturb()
	}
}

// transactionsFlow waits until all the transactions that are open now have ended, and the producers commit again.
func (r *run) transactionsFlow(ctx context.Context) error {
	t := r.load.transactions
	if t == nil {
		return nil
	}
	milestone, err := t.Milestone(ctx)
	if err != nil {
		return err
	}
	var w wait
	err = await.Until(ctx, func() error {
		if err := t.Err(); err != nil {
			return await.Never(err)
		}
		if err := r.supervise(); err != nil {
			return err
		}
		left, behind := t.Behind(ctx, milestone)
		if behind == nil {
			return nil
		}
		status, err := r.cluster.Client().Status(ctx)
		return w.look(time.Now(), left, status.Problems, errors.Join(behind, t.Errors(), err))
	})
	if err != nil {
		return err
	}
	t.Calm()
	return nil
}

// auditTransactions ends the transactional load, checks every replica of its topics, and deletes them.
func (r *run) auditTransactions(ctx context.Context) error {
	t := r.load.transactions
	if t == nil {
		return nil
	}
	if err := t.AwaitCoverage(ctx); err != nil {
		return err
	}
	report, err := t.AuditReplicas(ctx)
	if err != nil {
		return err
	}
	t.Close()
	if err := t.Errors(); err != nil {
		r.logf("of transactions, %v", err)
	}
	for ending, count := range t.Ended() {
		r.Transactions[ending] += count
	}
	r.FailedTransactions += t.Failures()
	r.logf("every replica of %s and %s agrees on %d committed records, %d aborted and %d in doubt",
		t.plain.Name, t.compacted.Name, report.Acknowledged, report.Failed, report.Unknown)
	if err := t.compacted.Delete(ctx); err != nil {
		return err
	}
	return r.deleteTopic(ctx, t.plain)
}
