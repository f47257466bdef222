package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// producerIDBlock is how many ids a node reserves at once, and so how many a restart may waste.
const producerIDBlock = 1_000_000

// producerIDs is what is left of this node's block.
type producerIDs struct {
	turn      chan struct{} // a lock whose waiters can give up
	next, end int64
	node      ids.Node
}

// initProducerID gives a producer a new id, also one that has an id already, as Kafka does without transactions.
func (s *session) initProducerID(ctx context.Context, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	var id int64
	var err error
	switch {
	case req.TransactionalID != nil && *req.TransactionalID != "":
		err = s.refuseTransactions()
	case req.TransactionalID != nil:
		err = refuse(kerr.InvalidRequest, "the transactional id is empty")
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		err = refuse(kerr.InvalidRequest, "give both a producer id and its epoch, or neither")
	case !s.may(kmsg.ACLOperationIdempotentWrite, metadata.Whole()) && !s.rights().AllowSome(opWrite, kmsg.ACLResourceTypeTopic):
		err = refuse(kerr.ClusterAuthorizationFailed, "the user may write to no topic")
	default:
		if id, err = s.producerIDs.take(ctx, s.cfg.Metadata); err != nil {
			err = refuse(kerr.CoordinatorLoadInProgress, "%v", err) // the code that every producer retries
		}
	}
	if err != nil {
		return &kmsg.InitProducerIDResponse{ErrorCode: s.code(err), ProducerID: -1, ProducerEpoch: -1}
	}
	return &kmsg.InitProducerIDResponse{ProducerID: id}
}

// StockProducerIDs reserves the node's first block of ids, so that new producers
// can start even if the quorum is lost before any has asked. It tries until ctx ends.
func (srv *Server) StockProducerIDs(ctx context.Context) {
	for {
		if _, err := srv.producerIDs.take(ctx, srv.cfg.Metadata); err == nil {
			return
		}
		if !await.Pause(ctx, time.Second) {
			return
		}
	}
}

func (p *producerIDs) take(ctx context.Context, metadata Metadata) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if p.next == p.end {
		block, err := metadata.Propose(ctx, reservation(metadata.State(), p.node, producerIDBlock))
		if err != nil {
			return 0, err
		}
		p.next, p.end = block.FirstProducerID, block.FirstProducerID+producerIDBlock
	}
	p.next++
	return p.next - 1, nil
}
