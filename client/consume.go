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
	r.kafka, err = c.connect(r.kafkaOptions(partitions)...)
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
}

func (r *reader) kafkaOptions(partitions []topicPartition) []kgo.Opt {
	from := r.opts.From.kafkaOffset()
	if r.opts.Group != "" {
		return []kgo.Opt{
			kgo.ConsumeTopics(r.opts.Topics...), kgo.ConsumeStartOffset(from), kgo.ConsumerGroup(r.opts.Group),
			kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.BlockRebalanceOnPoll(),
		}
	}
	if r.bounds == nil && len(r.opts.Partitions) == 0 {
		// By topic, so that partitions which are added later are read too.
		return []kgo.Opt{kgo.ConsumeTopics(r.opts.Topics...), kgo.ConsumeStartOffset(from)}
	}
	offsets := map[string]map[int32]kgo.Offset{}
	for _, tp := range partitions {
		if r.bounds != nil {
			left, ok := r.bounds.left[tp]
			if !ok {
				continue
			}
			from = kgo.NewOffset().At(left.next)
		}
		if offsets[tp.topic] == nil {
			offsets[tp.topic] = map[int32]kgo.Offset{}
		}
		offsets[tp.topic][tp.partition] = from
	}
	return []kgo.Opt{kgo.ConsumePartitions(offsets)}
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
			if len(polled) == 0 && err == nil {
				err = r.bounds.skipGaps(ctx)
			}
			polled = slices.DeleteFunc(polled, func(record *kgo.Record) bool { return !r.bounds.admit(record) })
		}
		if len(polled) > 0 {
			records := make([]Record, len(polled))
			for i, record := range polled {
				records[i] = newRecord(record)
			}
			if err := r.handle(records); err != nil {
				return err
			}
			r.handled += int64(len(records))
			r.kafka.MarkCommitRecords(polled...)
		}
		r.kafka.AllowRebalance()
		if err != nil {
			return err
		}
	}
	return nil
}

// poll may return records together with an error.
func (r *reader) poll(ctx context.Context) ([]*kgo.Record, error) {
	wait := ctx
	if r.bounds != nil {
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
