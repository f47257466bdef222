package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/internal/await"
)

// load is the clients of one round.
type load struct {
	// changer is nil below level 2.
	changer *changer

	traffic *workload.Traffic
	group   *workload.Consumer
	// nearby reads from the replicas in its rack.
	nearby    *workload.Consumer
	rack      workload.Rack
	keyed     *workload.Keyed
	questions *workload.Questions
	// stayers are the stale producers.
	stayers *workload.Stale
	// modern, transactions and backups are nil until the cluster's level allows them.
	modern       *workload.Consumer
	transactions *transactions
	backups      *backups
	closers      []func()
	// mixed says that the round began before the upgrade was finished.
	mixed bool
}

// stale returns the first answer that went back in time.
func (l *load) stale() error {
	if !l.judgesAnswers() {
		return nil
	}
	return l.questions.Err()
}

// close ends whatever was started, the latest first.
func (l *load) close() {
	for _, closer := range slices.Backward(l.closers) {
		closer()
	}
}

// liveKeys makes each compacted partition larger than the others for most of a round.
const liveKeys = 8000

// compactedSettings have a replica compact whenever it seals a segment, and drop tombstones at its next look.
// A new replica seals at other times than its source, so the replicas differ while they are copied from.
// A purge makes a copy start again, so with a shorter period few copies would keep pieces of several sources.
func compactedSettings() map[string]string {
	return map[string]string{
		"cleanup.policy": "compact", "segment.ms": "25000", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "100",
	}
}

// startLoad creates the round's topics and starts their clients, which run until ctx ends or the load is closed.
func (r *run) startLoad(ctx context.Context, round int) error {
	l := r.load
	var plain, compacted *workload.Topic
	err := patiently(ctx, "filling a topic", func(ctx context.Context) (err error) {
		spec := workload.TopicSpec{Name: fmt.Sprint("keys-", round), Partitions: 3, Configs: compactedSettings()}
		compacted, err = workload.CreateTopic(ctx, r.cluster, spec)
		if err != nil {
			return err
		}
		l.closers = append(l.closers, compacted.Close)
		spec = workload.TopicSpec{Name: fmt.Sprint("chaos-", round), Partitions: 12, Configs: r.topicSettings()}
		plain, err = workload.CreateTopic(ctx, r.cluster, spec)
		if err != nil {
			return err
		}
		l.closers = append(l.closers, plain.Close)
		return plain.Fill(ctx, workload.Bulk(32<<20))
	})
	if err != nil {
		return err
	}
	l.keyed, err = compacted.WriteKeys(ctx, liveKeys, l.toleratedInKeys()...)
	if err != nil {
		return err
	}
	l.closers = append(l.closers, l.keyed.Stop)
	l.group, err = plain.Consume(ctx, workload.Reads{Group: "chaos", Members: 2})
	if err != nil {
		return err
	}
	l.closers = append(l.closers, func() { _ = l.group.Stop() }) // The audit has counted its errors.
	l.rack.Name = oneRack
	l.nearby, err = plain.Consume(ctx, workload.Reads{Options: l.rack.Options()})
	if err != nil {
		return err
	}
	l.closers = append(l.closers, func() { _ = l.nearby.Stop() }) // The same holds for this one.
	l.traffic, err = plain.Traffic(ctx, workload.Writes{Producers: 2, Rate: 500}, workload.Reads{})
	if err != nil {
		return err
	}
	l.closers = append(l.closers, l.traffic.Abort)
	l.questions, err = plain.Question(ctx)
	if err != nil {
		return err
	}
	l.closers = append(l.closers, l.questions.Stop)
	addresses := map[int32]string{}
	for _, n := range r.cluster.Nodes() {
		addresses[n.ID] = n.Address()
	}
	l.stayers = plain.WriteStale(ctx, addresses)
	l.closers = append(l.closers, func() { _ = l.stayers.Stop() }) // The audit has returned its error.
	return nil
}

// acknowledged has a number for each partition of both topics, and for the questioned group, that grows with each write.
func (l *load) acknowledged() []int64 {
	return slices.Concat(l.traffic.Topic.Acknowledged(), l.keyed.Topic.Acknowledged(), []int64{l.questions.Commits()})
}

// audit ends the load, judges all that its clients saw, and deletes its topics.
func (r *run) audit(ctx context.Context) error {
	if err := r.auditBackups(ctx); err != nil {
		return err
	}
	if err := r.auditKeys(ctx); err != nil {
		return err
	}
	if err := r.auditTransactions(ctx); err != nil {
		return err
	}
	traffic, group, nearby, questions := r.load.traffic, r.load.group, r.load.nearby, r.load.questions
	questions.Stop()
	if err := r.load.stale(); err != nil {
		return err
	}
	if r.load.judgesAnswers() {
		r.Answers += questions.Checked()
	}
	if err := r.stopStayers(ctx); err != nil {
		return err
	}
	// Faults may reach the clients as errors. What they must not do is stop them or lie to them.
	seen := traffic.Producer.Stop(ctx)
	if err := errors.Join(traffic.Consumer.CatchUp(ctx), group.CatchUp(ctx), nearby.CatchUp(ctx), r.auditModern(ctx)); err != nil {
		return err
	}
	seen = errors.Join(seen, traffic.Consumer.Stop(), group.Stop(), nearby.Stop())
	if seen != nil {
		r.logf("%v", seen)
	}
	report, err := traffic.Topic.Audit(ctx)
	if err != nil {
		return err
	}
	r.Acknowledged += report.Acknowledged
	r.InDoubt += report.Unknown
	r.ClientErrors += traffic.Producer.Failures() + traffic.Consumer.Failures() + group.Failures() + nearby.Failures()
	near, all := r.load.rack.Take()
	r.logf("the consumer in rack %s got %d%% of its bytes from there", oneRack, 100*near/max(all, 1))
	r.logf("all %d acknowledged records of %s read back", report.Acknowledged, traffic.Topic.Name)
	return r.deleteTopic(ctx, traffic.Topic)
}

// stopStayers ends the stale producers. Their records are judged with all others of the topic.
func (r *run) stopStayers(ctx context.Context) error {
	if err := errors.Join(r.load.stayers.Stop(), r.countForwarded(ctx)); err != nil {
		return err
	}
	counts := r.load.stayers.Counts()
	r.Stale.Acknowledged += counts.Acknowledged
	r.Stale.Refused += counts.Refused
	r.Stale.InDoubt += counts.InDoubt
	r.logf("so far the stale producers have had %+v, and nodes have forwarded at least %+v", r.Stale, r.Forwarded)
	return nil
}

// auditKeys checks every replica of the compacted topic. A round that purged no tombstone has tested nothing, so it waits for one.
func (r *run) auditKeys(ctx context.Context) error {
	keyed := r.load.keyed
	err := await.Until(ctx, func() error {
		if err := keyed.Check(ctx); err != nil {
			return await.Never(err)
		}
		if keyed.Cleaning().Purged == 0 {
			return fmt.Errorf("no tombstone of %s was purged", keyed.Topic.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := keyed.CheckReplicas(ctx); err != nil {
		return err
	}
	keyed.Stop()
	cleaning := keyed.Cleaning()
	r.Cleaning.Compacted += cleaning.Compacted
	r.Cleaning.Purged += cleaning.Purged
	r.logf("every replica of %s has the right keys, after %d tombstones were purged", keyed.Topic.Name, cleaning.Purged)
	return keyed.Topic.Delete(ctx)
}
