package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxHandled bounds what is handled twice after a crash, and how long a
	// handler holds up a rebalance.
	maxHandled = 1000
	// idleCheck is how long a bounded read waits for records before it asks
	// whether any are left to come.
	idleCheck = 500 * time.Millisecond
	// growthCheck is how often a read of named partitions that follows whole topics asks for new ones.
	growthCheck = 30 * time.Second
	// commitTimeout bounds the last commit, which outlives the caller's context.
	commitTimeout = 10 * time.Second
)

// ConsumeOptions say what to read.
type ConsumeOptions struct {
	Topics []string
	// Partitions default to all. A group is given its partitions and cannot choose.
	Partitions []int32
	// Group shares the partitions with the group's other members, and goes on
	// from its committed offsets.
	Group string
	// From is where to start; in a group, only where there is no commit.
	From Position
	// Until ends the read before this position, as it stands at the call. In a
	// group that is when the group as a whole has got there.
	Until *Position
	// Limit, unless 0, ends the read after this many records.
	Limit int64
	// Isolation defaults to ReadCommitted.
	Isolation Isolation
	// HeldBack, if set, is told before the read in how many partitions an open transaction makes it end before Until.
	HeldBack func(partitions int)
	// Pending, if set, is called the first time that the read waits for offsets of Group which are pending in a transaction.
	// It runs on another goroutine than the handler.
	Pending func()
}

// Consume passes records to handle, each partition's in order, until Until or
// Limit is reached, handle fails or ctx ends. In a group, records are committed
// only after handle has returned nil for them, so each is handled at least once.
func (c *Client) Consume(ctx context.Context, opts ConsumeOptions, handle func([]Record) error) error {
	switch {
	case len(opts.Topics) == 0:
		return failf(ErrInvalid, "no topic to consume")
	case opts.Group != "" && len(opts.Partitions) > 0:
		return failf(ErrInvalid, "a group is given its partitions: choose either a group or partitions")
	case opts.Limit < 0:
		return failf(ErrInvalid, "cannot consume %d records", opts.Limit)
	case opts.Isolation != ReadCommitted && opts.Isolation != ReadUncommitted:
		return failf(ErrInvalid, "%d is not an isolation", opts.Isolation)
	}
	partitions, err := c.selectPartitions(ctx, opts.Topics, opts.Partitions)
	if err != nil {
		return err
	}
	r := reader{client: c, opts: opts, handle: handle}
	if opts.Until != nil {
		r.bounds, err = c.newBounds(ctx, opts, partitions)
		if err != nil || r.bounds.reached() {
			return err
		}
	}
	if err := r.findStarts(ctx, partitions); err != nil {
		return err
	}
	// Markers show how far a read has come, and a group that commits them is left with no lag.
	level, _ := opts.Isolation.kafka()
	r.kafka, err = c.connect(append(r.kafkaOptions(ctx, partitions), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())...)
	if err != nil {
		return err
	}
	defer r.kafka.CloseAllowingRebalance()
	err = r.run(ctx)
	if opts.Group != "" {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
		defer cancel()
		err = errors.Join(err, c.kafkaFailure("committing for "+groupSubject(opts.Group), r.kafka.CommitMarkedOffsets(last), ""))
	}
	return err
}

// reader is one call of Consume.
type reader struct {
	client *Client
	opts   ConsumeOptions
	handle func([]Record) error
	kafka  *kgo.Client
	// bounds is nil without Until.
	bounds  *bounds
	handled int64
	// starts is nil if franz-go can find them itself. With bounds it lacks the partitions that have nothing to read.
	starts map[topicPartition]int64
	// growthCheckedAt is zero unless the reader must itself look for partitions that are added.
	growthCheckedAt time.Time
	// toldPending belongs to tellPending, whose calls franz-go does not overlap.
	toldPending bool
}

func (r *reader) findStarts(ctx context.Context, partitions []topicPartition) (err error) {
	switch {
	case r.bounds != nil:
		r.starts = map[topicPartition]int64{}
		for tp, left := range r.bounds.left {
			r.starts[tp] = left.next
		}
	case r.opts.From != Start() && r.opts.From != End():
		// franz-go would count back by offsets, go to the start from an offset past the end, and put a time before an open transaction.
		r.starts, err = r.client.resolveStart(ctx, r.opts.From, r.opts.Isolation, partitions)
		if r.opts.Group == "" && len(r.opts.Partitions) == 0 {
			r.growthCheckedAt = time.Now()
		}
	}
	return err
}

func (r *reader) kafkaOptions(ctx context.Context, partitions []topicPartition) []kgo.Opt {
	// This is for the partitions that starts lacks: those which are added later, and those with nothing to read.
	from := kgo.NewOffset().AtStart()
	if r.opts.From == End() || r.bounds != nil {
		from = kgo.NewOffset().AtEnd()
	}
	if r.opts.Group != "" {
		return []kgo.Opt{
			kgo.ConsumeTopics(r.opts.Topics...), kgo.ConsumeStartOffset(from), kgo.ConsumerGroup(r.opts.Group),
			kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.BlockRebalanceOnPoll(),
			kgo.AdjustFetchOffsetsFn(r.startUncommitted),
			kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) { r.tellPending(ctx, assigned) }),
		}
	}
	if r.starts == nil && len(r.opts.Partitions) == 0 {
		// By topic, so that partitions which are added later are read too.
		return []kgo.Opt{kgo.ConsumeTopics(r.opts.Topics...), kgo.ConsumeStartOffset(from)}
	}
	offsets := map[string]map[int32]kgo.Offset{}
	for _, tp := range partitions {
		if r.starts != nil {
			start, ok := r.starts[tp]
			if !ok {
				continue
			}
			from = kgo.NewOffset().At(start)
		}
		if offsets[tp.topic] == nil {
			offsets[tp.topic] = map[int32]kgo.Offset{}
		}
		offsets[tp.topic][tp.partition] = from
	}
	return []kgo.Opt{kgo.ConsumePartitions(offsets)}
}

// tellPending asks for itself, since franz-go waits for pending offsets without a word.
func (r *reader) tellPending(ctx context.Context, assigned map[string][]int32) {
	if r.opts.Pending == nil || r.toldPending || len(assigned) == 0 {
		return
	}
	pending, _ := r.client.pendingAmong(ctx, r.opts.Group, assigned) // The read does not depend on the answer.
	if len(pending) > 0 {
		r.toldPending = true
		r.opts.Pending()
	}
}

// startUncommitted puts the starts in where a group has no commit.
func (r *reader) startUncommitted(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			start, found := r.starts[topicPartition{topic, partition}]
			if found && offset.EpochOffset().Offset < 0 {
				partitions[partition] = kgo.NewOffset().At(start)
			}
		}
	}
	return offsets, nil
}

// followGrowth reads the partitions that were added since it last looked. What it cannot find out now, it does later.
func (r *reader) followGrowth(ctx context.Context) {
	if r.growthCheckedAt.IsZero() || time.Since(r.growthCheckedAt) < growthCheck {
		return
	}
	r.growthCheckedAt = time.Now()
	partitions, _ := r.client.selectPartitions(ctx, r.opts.Topics, nil)
	for _, tp := range partitions {
		if _, known := r.starts[tp]; !known {
			r.starts[tp] = 0
			r.kafka.AddConsumePartitions(map[string]map[int32]kgo.Offset{tp.topic: {tp.partition: kgo.NewOffset().AtStart()}})
		}
	}
}

func (r *reader) done() bool {
	hasEnough := r.opts.Limit != 0 && r.handled >= r.opts.Limit
	atEnd := r.bounds != nil && r.bounds.reached()
	return hasEnough || atEnd
}

func (r *reader) run(ctx context.Context) error {
	for !r.done() {
		polled, err := r.poll(ctx)
		if r.bounds != nil {
			polled = slices.DeleteFunc(polled, func(record *kgo.Record) bool { return !r.bounds.admit(record) })
			if err == nil {
				err = r.bounds.skipGapsIfIdle(ctx, len(polled))
			}
		}
		if err := r.pass(polled); err != nil {
			return err
		}
		r.followGrowth(ctx)
		r.kafka.AllowRebalance()
		if err != nil {
			return err
		}
	}
	return nil
}

// pass has the records among those that were polled handled, and then lets the group commit all.
func (r *reader) pass(polled []*kgo.Record) error {
	records := make([]Record, 0, len(polled))
	for _, record := range polled {
		if !record.Attrs.IsControl() {
			records = append(records, newRecord(record))
		}
	}
	if len(records) > 0 {
		if err := r.handle(records); err != nil {
			return err
		}
	}
	r.handled += int64(len(records))
	r.kafka.MarkCommitRecords(polled...)
	return nil
}

// poll may return records together with an error.
func (r *reader) poll(ctx context.Context) ([]*kgo.Record, error) {
	wait := ctx
	if r.bounds != nil || !r.growthCheckedAt.IsZero() {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, idleCheck)
		defer cancel()
	}
	count := int64(maxHandled)
	if r.opts.Limit > 0 {
		count = min(count, r.opts.Limit-r.handled)
	}
	fetches := r.kafka.PollRecords(wait, int(count))
	err := ctx.Err()
	for _, failed := range fetches.Errors() {
		if session, ok := errors.AsType[*kgo.ErrGroupSession](failed.Err); ok {
			// The member joins again by itself, unless the group will never have it.
			if hopeless(session.Err) {
				err = cmp.Or(err, r.client.kafkaFailure(groupSubject(r.opts.Group), session.Err, ""))
			}
		} else if !errors.Is(failed.Err, context.DeadlineExceeded) {
			err = cmp.Or(err, r.client.kafkaFailure(topicSubject(failed.Topic), failed.Err, ""))
		}
	}
	return fetches.Records(), err
}

func hopeless(err error) bool {
	return errors.Is(err, kerr.GroupAuthorizationFailed) || errors.Is(err, kerr.InvalidGroupID) ||
		errors.Is(err, kerr.InconsistentGroupProtocol)
}
