package kafka

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/internal/metadata"
)

// fickleQuorum refuses proposals until it is there.
type fickleQuorum struct {
	Metadata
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
		srv := Server{cfg: Config{Metadata: fickleQuorum{there: time.Now().Add(time.Hour)}}, producerIDs: producerIDs{turn: make(chan struct{}, 1)}}
		gone := fickleQuorum{there: time.Now().Add(24 * time.Hour)}

		brief, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		srv.StockProducerIDs(brief)
		if id, err := srv.producerIDs.take(t.Context(), gone); err == nil {
			t.Fatalf("id %d was given before any was reserved", id)
		}

		srv.StockProducerIDs(t.Context())
		if id, err := srv.producerIDs.take(t.Context(), gone); err != nil || id != 7001 {
			t.Errorf("without a quorum, the id is %d: %v", id, err)
		}
	})
}
