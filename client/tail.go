package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/internal/await"
)

// The last n offsets need not hold n records: markers, aborts and compaction take some.
// Only a read can tell, so these functions read back from the end.

const (
	// A look covers twice as many offsets as the one before, within these bounds. The second bounds its memory.
	narrowestLook, widestLook = 16, 1 << 18
	lookBytes                 = 256 << 10
	// sideBySide is how many partitions are looked at together.
	sideBySide = 16
)

// tails returns the offset of the n-th record before the end of each span, or its start if it has fewer.
func (c *Client) tails(ctx context.Context, isolation Isolation, spans map[topicPartition]span, n int64) (map[topicPartition]int64, error) {
	topics := map[string]kadm.TopicDetail{}
	for tp := range spans {
		if _, known := topics[tp.topic]; known {
			continue
		}
		topic, err := c.topicDetail(ctx, tp.topic)
		if err != nil {
			return nil, err
		}
		topics[tp.topic] = topic
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var looking sync.WaitGroup
	var mu sync.Mutex
	offsets := make(map[topicPartition]int64, len(spans))
	turns := make(chan struct{}, sideBySide)
	for tp, held := range spans {
		turns <- struct{}{}
		looking.Go(func() {
			defer func() { <-turns }()
			p := probe{client: c, isolation: isolation, topic: topics[tp.topic], partition: tp.partition}
			offset, err := p.tail(ctx, held, n)
			if err != nil {
				fail(err)
			}
			mu.Lock()
			defer mu.Unlock()
			offsets[tp] = offset
		})
	}
	looking.Wait()
	return offsets, context.Cause(ctx)
}

func (p *probe) tail(ctx context.Context, held span, n int64) (int64, error) {
	for width := min(max(n, narrowestLook), widestLook); held.end-held.next > n; width = min(2*width, widestLook) {
		look := span{max(held.next, held.end-width), held.end}
		offsets, err := p.offsetsIn(ctx, look)
		if err != nil {
			return 0, err
		}
		found := int64(len(offsets))
		if found >= n {
			return offsets[found-n], nil
		}
		n -= found
		held.end = look.next
	}
	return held.next, nil
}

// offsetsIn lists those of the records in a span. It outlasts a change of leader.
func (p *probe) offsetsIn(ctx context.Context, s span) ([]int64, error) {
	var offsets []int64
	for moved := time.Now(); s.next < s.end; {
		records, next, err := p.fetch(ctx, s.next, lookBytes)
		for _, r := range records {
			if r.Offset < s.end {
				offsets = append(offsets, r.Offset)
			}
		}
		if next > s.next {
			s.next = next
			moved = time.Now()
			continue
		}
		code, refused := errors.AsType[*kerr.Error](err)
		if refused && !code.Retriable || time.Since(moved) > retryTimeout {
			return nil, p.client.kafkaFailure(topicSubject(p.topic.Topic), cmp.Or(err, ErrUnavailable), "")
		}
		if !await.Pause(ctx, retryDelay) {
			return nil, ctx.Err()
		}
		p.topic, err = p.client.topicDetail(ctx, p.topic.Topic)
		if err != nil {
			return nil, err
		}
	}
	return offsets, nil
}
