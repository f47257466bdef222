package txns

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// WriteTxnMarkers lets a cluster's admin abort a transaction that hangs in a partition (KIP-664).
// Coordinators do not use it, so it refuses to commit.
type WriteTxnMarkers struct {
	Router *Router
	Codes  *codes.Reporter
}

func (WriteTxnMarkers) Shape() shape.Shape {
	return shape.Struct(shape.List(shape.PerName,
		shape.Int64, shape.Int16, // producer and epoch
		shape.Int8, // outcome
		shape.Topics(),
		shape.Int32,                // coordinator's epoch
		shape.Since(2, shape.Int8), // protocol
	))
}

func (WriteTxnMarkers) AnswerCost(*kmsg.WriteTxnMarkersRequest) int { return 0 }

func (h WriteTxnMarkers) Answer(ctx context.Context, caller access.Caller, req *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	state := h.Router.Metadata.Fresh(ctx)
	ctx, cancel := context.WithTimeout(ctx, conn.DefaultTimeout)
	defer cancel()
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	for _, m := range req.Markers {
		marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, t := range m.Topics {
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				err := h.abort(ctx, caller, state, m, lookup.PartitionName{Topic: t.Topic, Index: index})
				topic.Partitions = append(topic.Partitions,
					kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: h.Codes.Code(err)})
			}
			marker.Topics = append(marker.Topics, topic)
		}
		resp.Markers = append(resp.Markers, marker)
	}
	return resp
}

func (h WriteTxnMarkers) abort(
	ctx context.Context, caller access.Caller, state *metadata.State, m kmsg.WriteTxnMarkersRequestMarker, name lookup.PartitionName,
) error {
	if !caller.May(access.ClusterAction, metadata.Whole()) {
		if err := caller.Need(access.Alter, metadata.Whole()); err != nil {
			return err
		}
	}
	_, partition, err := lookup.Named(name.Topic).PartitionIn(state, name.Index)
	switch {
	case err != nil:
		return err
	case m.Committed:
		return codes.Refuse(kerr.InvalidRequest, "only a transaction's coordinator commits it")
	}
	return h.Router.Local.Abort(ctx, partition.ID, txn.Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch})
}

func (WriteTxnMarkers) FirstCode(resp *kmsg.WriteTxnMarkersResponse) int16 {
	var code int16
	for _, m := range resp.Markers {
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				code = cmp.Or(code, p.ErrorCode)
			}
		}
	}
	return code
}

func (WriteTxnMarkers) Changes(_ *kmsg.WriteTxnMarkersRequest, resp *kmsg.WriteTxnMarkersResponse) (changes conn.Changes) {
	for _, m := range resp.Markers {
		var outcomes conn.ByOutcome
		for _, t := range m.Topics {
			for _, p := range t.Partitions {
				outcomes.Add(fmt.Sprintf("%s/%d", t.Topic, p.Partition), p.ErrorCode)
			}
		}
		changes.AddEach(audit.Event{Action: "abort transaction", Subject: fmt.Sprint("producer ", m.ProducerID)}, outcomes)
	}
	return changes
}
