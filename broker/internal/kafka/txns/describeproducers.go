package txns

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// maxPartitionHold is how long a request waits in all for leaderships that are changing hands.
	maxPartitionHold = 2 * time.Second
	// maxDescribedProducers bounds one answer.
	maxDescribedProducers = 200_000
)

type activeProducer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

// DescribeProducers shows what partitions remember of their producers, by which a transaction that hangs is found.
type DescribeProducers struct {
	Router *Router
	Codes  *codes.Reporter
}

func (DescribeProducers) Shape() shape.Shape {
	partitions := shape.Values(shape.PerPartition, shape.Both(shape.SentError, shape.Int32))
	return shape.Struct(shape.List(shape.PerName, shape.Text, partitions))
}

// AnswerCost is for the most that the request could be answered with, as far as one answer may go.
func (DescribeProducers) AnswerCost(req *kmsg.DescribeProducersRequest) int {
	partitions := 0
	for _, t := range req.Topics {
		partitions += len(t.Partitions)
	}
	return min(partitions*logstate.MaxProducers, maxDescribedProducers) * conn.PerDescribed / 4
}

func (h DescribeProducers) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.DescribeProducersRequest,
) *kmsg.DescribeProducersResponse {
	state := h.Router.Metadata.Fresh(ctx)
	ctx, cancel := context.WithTimeout(ctx, maxPartitionHold)
	defer cancel()
	resp := kmsg.NewPtrDescribeProducersResponse()
	room := maxDescribedProducers
	for _, t := range req.Topics {
		topic := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		denied := caller.Need(access.Read, access.Topic(t.Topic))
		for _, index := range t.Partitions {
			p := kmsg.DescribeProducersResponseTopicPartition{Partition: index}
			err := denied
			if err == nil {
				p.ActiveProducers, err = h.describe(ctx, state, lookup.Named(t.Topic), index, room)
			}
			room -= len(p.ActiveProducers)
			p.ErrorCode, p.ErrorMessage = h.Codes.Status(err)
			topic.Partitions = append(topic.Partitions, p)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func (h DescribeProducers) describe(
	ctx context.Context, state *metadata.State, topic lookup.Topic, index int32, room int,
) ([]activeProducer, error) {
	_, partition, err := topic.PartitionIn(state, index)
	switch {
	case err != nil:
		return nil, err
	case room <= 0:
		return nil, codes.Refuse(kerr.PolicyViolation, "one answer describes %d producers at most; ask about fewer partitions", maxDescribedProducers)
	}
	producers, open, err := h.Router.Local.Producers(ctx, partition.ID)
	if err != nil {
		return nil, err
	}
	return active(producers, open), nil
}

// active joins a log's producers with its open transactions. After an accepted loss it may have forgotten the producer of one.
func active(producers []logstate.Producer, open []logstate.Open) []activeProducer {
	var all []activeProducer
	at := map[int64]int{}
	add := func(p logstate.Producer) {
		at[p.ID] = len(all)
		all = append(all, activeProducer{
			ProducerID:            p.ID,
			ProducerEpoch:         int32(p.Epoch),
			LastSequence:          p.LastSequence,
			LastTimestamp:         p.LastTimestamp,
			CoordinatorEpoch:      int32(p.Coordinator),
			CurrentTxnStartOffset: int64(ids.NoOffset),
		})
	}
	for _, p := range producers {
		add(p)
	}
	for _, o := range open {
		if _, known := at[o.Producer]; !known {
			add(logstate.Producer{ID: o.Producer, Epoch: o.Epoch, LastSequence: -1, LastTimestamp: -1, Coordinator: ids.NoEpoch})
		}
		p := &all[at[o.Producer]]
		p.CurrentTxnStartOffset = int64(o.First)
		if p.LastTimestamp < 0 {
			p.LastTimestamp = o.Began
		}
	}
	slices.SortFunc(all, func(a, b activeProducer) int { return cmp.Compare(a.ProducerID, b.ProducerID) })
	return all
}

func (DescribeProducers) FirstCode(resp *kmsg.DescribeProducersResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}
