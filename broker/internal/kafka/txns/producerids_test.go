package txns

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/internal/metadata"
)

// fickleQuorum refuses proposals until it is there.
type fickleQuorum struct {
	fresh.Quorum
	there time.Time
}

func (fickleQuorum) State() *metadata.State { return &metadata.State{} }

func (q fickleQuorum) Propose(context.Context, metadata.Command) (metadata.Result, error) {
	if time.Now().Before(q.there) {
		return metadata.Result{}, errors.New("no quorum")
	}
	return metadata.Result{FirstProducerID: 7000}, nil
}

func TestProducerIDsAreStockedOnceTheQuorumIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := fickleQuorum{there: time.Now().Add(time.Hour)}
		stock := NewProducerIDs(back)
		gone := fickleQuorum{there: time.Now().Add(24 * time.Hour)}

		brief, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		stock.Stock(brief)
		stock.quorum = gone
		if id, err := stock.take(t.Context()); err == nil {
			t.Fatalf("id %d was given before any was reserved", id)
		}

		stock.quorum = back
		stock.Stock(t.Context())
		stock.quorum = gone
		if id, err := stock.take(t.Context()); err != nil || id != 7001 {
			t.Errorf("without a quorum, the id is %d: %v", id, err)
		}
	})
}
