package txns

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// AddPartitionsToTxn adds partitions to a transaction, all or none. Its later versions are for Kafka's brokers alone.
type AddPartitionsToTxn struct{ Router *Router }

func (AddPartitionsToTxn) Shape() shape.Shape {
	return shape.Struct(shape.Text, shape.Int64, shape.Int16, shape.Topics())
}

func (h AddPartitionsToTxn) Start(ctx context.Context, caller access.Caller, asked *kmsg.AddPartitionsToTxnRequest) conn.Wait {
	req := addPartitionsRequest{asked}
	if caller.May(access.Write, access.TransactionalID(req.TransactionalID)) {
		state := h.Router.Metadata.State()
		if _, objected := req.resolve(state, caller); objected != nil {
			if _, objected = req.resolve(h.Router.Metadata.Fresh(ctx), caller); objected != nil {
				return conn.AtOnce(objected)
			}
		}
	}
	return h.Router.ask(ctx, caller, req)
}

func (AddPartitionsToTxn) EncodedSize(*kmsg.AddPartitionsToTxnResponse) int { return 0 }

func (AddPartitionsToTxn) FirstCode(resp *kmsg.AddPartitionsToTxnResponse) int16 {
	code := resp.ErrorCode
	for _, transaction := range resp.Transactions {
		for _, t := range transaction.Topics {
			for _, p := range t.Partitions {
				code = cmp.Or(code, p.ErrorCode)
			}
		}
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}

type addPartitionsRequest struct {
	*kmsg.AddPartitionsToTxnRequest
}

func (req addPartitionsRequest) transactionalID() string { return req.TransactionalID }

// resolve finds the partitions. If any cannot be added, it returns the answer.
func (req addPartitionsRequest) resolve(state *metadata.State, caller access.Caller) (found []ids.Partition, objected kmsg.Response) {
	anyRefused := false
	resp := req.answer(func(name string, index int32) *kerr.Error {
		t := state.Topic(name)
		var refusal *kerr.Error
		switch {
		case !caller.Passes(access.Write, access.Topic(name)), t != nil && t.Internal():
			refusal = kerr.TopicAuthorizationFailed
		case t == nil || index < 0 || int(index) >= len(t.Partitions):
			refusal = kerr.UnknownTopicOrPartition
		default:
			found = append(found, t.Partitions[index].ID)
			return kerr.OperationNotAttempted
		}
		anyRefused = true
		return refusal
	})
	if anyRefused {
		return nil, resp
	}
	return found, nil
}

func (req addPartitionsRequest) serve(ctx context.Context, r *Router) (kmsg.Response, *kerr.Error) {
	partitions, objected := req.resolve(r.Metadata.State(), access.Anyone(""))
	if objected != nil {
		partitions, objected = req.resolve(r.Metadata.Fresh(ctx), access.Anyone(""))
	}
	if objected != nil {
		return objected, nil
	}
	admission := r.Local.AdmitHere(ctx, txn.Admit{
		ID:         req.TransactionalID,
		Producer:   txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch},
		Partitions: partitions,
		Add:        true,
	})
	return req.refuse(admission.Err), admission.Err
}

// refuse also makes the answer without an error, for nil.
func (req addPartitionsRequest) refuse(err *kerr.Error) kmsg.Response {
	return req.answer(func(string, int32) *kerr.Error { return err })
}

func (req addPartitionsRequest) answer(outcome func(topic string, index int32) *kerr.Error) kmsg.Response {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	for _, t := range req.Topics {
		topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			errorCode := code(outcome(t.Topic, index), req.Version >= firstWithFenced)
			topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: errorCode})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
