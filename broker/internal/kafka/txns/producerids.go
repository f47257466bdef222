package txns

import (
	"context"
	"time"

	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/metadata"
)

// producerIDBlock is how many ids a node reserves at once, and so how many a restart may waste.
const producerIDBlock = 1_000_000

// ProducerIDs hands out ids from a block that this node has reserved. It is safe for concurrent use.
type ProducerIDs struct {
	quorum fresh.Quorum

	// turn is a lock whose waiters can give up. It guards what is left of the block.
	turn      chan struct{}
	next, end int64
}

// NewProducerIDs returns one that has no block yet.
func NewProducerIDs(quorum fresh.Quorum) *ProducerIDs {
	return &ProducerIDs{quorum: quorum, turn: make(chan struct{}, 1)}
}

// Stock reserves the node's first block of ids, so that new producers can start even
// if the quorum is lost before any has asked. It tries until ctx ends. It takes the lock.
func (p *ProducerIDs) Stock(ctx context.Context) {
	for {
		_, err := p.take(ctx)
		if err == nil {
			return
		}
		goOn := await.Pause(ctx, time.Second)
		if !goOn {
			return
		}
	}
}

// take returns the next id. It takes the lock.
func (p *ProducerIDs) take(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, conn.DefaultTimeout)
	defer cancel()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if p.next == p.end {
		block, err := p.quorum.Propose(ctx, metadata.Command{ReserveProducerIDs: &metadata.ReserveProducerIDs{Count: producerIDBlock}})
		if err != nil {
			return 0, err
		}
		p.next = block.FirstProducerID
		p.end = p.next + producerIDBlock
	}
	id := p.next
	p.next++
	return id, nil
}
