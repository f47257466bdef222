package workload

import (
	"context"
	"errors"

	"github.com/ebb/ebb/bench/checker"
)

// Traffic is a producer and a consumer on one topic: the backdrop of a drain
// or a fault.
type Traffic struct {
	Topic    *Topic
	Producer *Producer
	Consumer *Consumer
}

// Traffic starts both and waits for the first acknowledgement. Finish or Abort
// must follow.
func (t *Topic) Traffic(ctx context.Context, writes Writes, reads Reads) (*Traffic, error) {
	consumer, err := t.Consume(ctx, reads)
	if err != nil {
		return nil, err
	}
	producer, err := t.Produce(ctx, writes)
	if err != nil {
		return nil, errors.Join(err, consumer.Stop())
	}
	traffic := &Traffic{t, producer, consumer}
	if err := producer.WaitMore(ctx, 1); err != nil {
		traffic.Abort()
		return nil, err
	}
	return traffic, nil
}

// Finish stops the producer, lets the consumer catch up, and audits the topic.
// It fails on any fault that the checker finds, and on any error that a client saw.
func (t *Traffic) Finish(ctx context.Context) (checker.Report, error) {
	err := errors.Join(t.Producer.Stop(ctx), t.Consumer.CatchUp(ctx), t.Consumer.Stop())
	report, auditErr := t.Topic.Audit(ctx)
	return report, errors.Join(auditErr, err)
}

// Abort ends both at once. After Finish it does nothing.
func (t *Traffic) Abort() {
	t.Producer.Abort()
	_ = t.Consumer.Stop() // Whoever aborts has another error to tell.
}
