// Package txns serves the APIs of producer ids and of transactions. The coordinator does the work,
// and knows nothing of users. So each handler checks its caller's rights first.
package txns

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/transactions"
)

// Router gives a producer's request to this node's coordinator, or forwards it to the one that has taken its id over.
type Router struct {
	Local     *transactions.Coordinator
	Groups    *coordinator.Coordinator
	IDs       *ProducerIDs
	Forwarder *forward.Forwarder
	Metadata  *fresh.Metadata
}

// request is one that a transaction's coordinator serves. Each kind has its file.
type request interface {
	kmsg.Request
	transactionalID() string
	// serve has this node's coordinator answer. It also returns the error of the whole request.
	serve(context.Context, *Router) (kmsg.Response, *kerr.Error)
	refuse(*kerr.Error) kmsg.Response
}

// ask checks the caller's right to the id. The request is made once the connection's earlier ones are answered.
func (r *Router) ask(ctx context.Context, caller access.Caller, req request) conn.Wait {
	if !caller.Passes(access.Write, access.TransactionalID(req.transactionalID())) {
		return conn.AtOnce(req.refuse(kerr.TransactionalIDAuthorizationFailed))
	}
	return func() kmsg.Response {
		if resp, forwarded := r.forward(ctx, caller, req); forwarded {
			return resp
		}
		resp, refusal := req.serve(ctx, r)
		if refusal != kerr.NotCoordinator {
			return resp
		}
		// The request may have been waiting here when the id was handed over. Every one of them can be repeated.
		if later, forwarded := r.forward(ctx, caller, req); forwarded {
			return later
		}
		return resp
	}
}

// forward passes a request on, if its id has been handed over. Without an answer it gives the refusal that follows a crash.
func (r *Router) forward(ctx context.Context, caller access.Caller, req request) (_ kmsg.Response, forwarded bool) {
	id := r.Local.PartitionOf(req.transactionalID())
	handedOver, ok := r.Forwarder.Since(id)
	if !ok || ctx.Err() != nil || !caller.Client.ForwardsTransaction(handedOver, time.Now()) {
		return nil, false
	}
	message := kbin.AppendInt16(nil, req.Key())
	message = kbin.AppendInt16(message, req.GetVersion())
	answer, err := r.Forwarder.Send(ctx, shard.MaxHold, id, forward.Transaction, req.AppendTo(message))
	if errors.Is(err, forward.ErrStays) {
		return nil, false
	}
	resp := req.ResponseKind()
	if err == nil {
		err = resp.ReadFrom(answer)
	}
	if err != nil {
		return req.refuse(kerr.NotCoordinator), true
	}
	return resp, true
}

// ServeForwarded is the side of the coordinator that has taken over. The former one has checked the client's rights.
func (r *Router) ServeForwarded(ctx context.Context, message []byte) ([]byte, error) {
	head := kbin.Reader{Src: message}
	key := kmsg.Key(head.Int16())
	var req request
	switch key {
	case kmsg.InitProducerID:
		req = initRequest{kmsg.NewPtrInitProducerIDRequest()}
	case kmsg.AddPartitionsToTxn:
		req = addPartitionsRequest{kmsg.NewPtrAddPartitionsToTxnRequest()}
	case kmsg.AddOffsetsToTxn:
		req = addOffsetsRequest{kmsg.NewPtrAddOffsetsToTxnRequest()}
	case kmsg.EndTxn:
		req = endRequest{kmsg.NewPtrEndTxnRequest()}
	default:
		return nil, fmt.Errorf("%w: %s is never forwarded", conn.ErrProtocol, key.Name())
	}
	req.SetVersion(head.Int16())
	if err := req.ReadFrom(head.Src); err != nil {
		return nil, err
	}
	resp, refusal := req.serve(ctx, r)
	if refusal == kerr.NotCoordinator {
		return nil, nil
	}
	resp.SetVersion(req.GetVersion())
	return resp.AppendTo(nil), nil
}

// firstWithFenced is the version of EndTxn and of the two adds that knows PRODUCER_FENCED.
const firstWithFenced = 2

// code is the wire form of an error, or of none, for a client that may not know PRODUCER_FENCED.
func code(err *kerr.Error, knowsFenced bool) int16 {
	switch {
	case err == nil:
		return 0
	case err == kerr.ProducerFenced && !knowsFenced:
		return kerr.InvalidProducerEpoch.Code
	}
	return err.Code
}
