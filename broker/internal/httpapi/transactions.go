package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

const (
	askDescribe peer.Method[string, verdict] = "describe-transaction"
	// coordinatorFor is how long a question looks for an id's coordinator. It covers an election.
	coordinatorFor = 4 * time.Second
)

// verdict is a coordinator's answer about one id.
type verdict struct {
	Found       bool                     `json:"found"`
	Description transactions.Description `json:"description"`
	Aborted     bool                     `json:"aborted,omitempty"`
}

func newVerdict(d transactions.Description, aborted bool) (verdict, error) {
	switch d.Err {
	case nil:
		return verdict{Found: true, Description: d, Aborted: aborted}, nil
	case kerr.TransactionalIDNotFound:
		return verdict{}, nil
	}
	return verdict{}, d.Err
}

// answerOfTransactions serves what other nodes ask of this one's partitions and coordinator.
func (s *server) answerOfTransactions() {
	askOpen.Handle(s.Transport, func(ctx context.Context, _ struct{}) ([]transactions.Open, error) {
		return s.Transactions.OpenHere(ctx)
	})
	askUnfinished.Handle(s.Transport, s.Transactions.Unfinished)
	askDescribe.Handle(s.Transport, func(ctx context.Context, id string) (verdict, error) {
		return newVerdict(s.Transactions.Describe(ctx, id)(), false)
	})
	askFence.Handle(s.Transport, func(ctx context.Context, id string) (verdict, error) {
		return newVerdict(s.Transactions.Fence(ctx, id, markersFor))
	})
	askAbortOpen.Handle(s.Transport, func(ctx context.Context, open []transactions.Open) (struct{}, error) {
		return struct{}{}, s.Transactions.AbortOpen(ctx, open)
	})
}

func (s *server) transactions(r *http.Request) (api.Transactions, error) {
	sv, err := s.survey(r.Context())
	if err != nil {
		return api.Transactions{}, err
	}
	out := api.Transactions{Transactions: []api.Transaction{}, Hanging: s.showHanging(sv.state, sv.hanging), Incomplete: !sv.complete()}
	for _, d := range sv.unfinished {
		out.Transactions = append(out.Transactions, s.showTransaction(sv.state, d))
	}
	return out, nil
}

func (s *server) transaction(r *http.Request) (api.Transaction, error) {
	v, err := s.askCoordinator(r.Context(), askDescribe, r.URL.Query().Get("id"))
	if err != nil {
		return api.Transaction{}, err
	}
	return s.showTransaction(s.Metadata.State(), v.Description), nil
}

// askCoordinator puts a question to the coordinator of an id, whichever node that is by now. It fails if there is no such id.
func (s *server) askCoordinator(ctx context.Context, method peer.Method[string, verdict], id string) (verdict, error) {
	if id == "" || len(id) > txn.MaxIDBytes || !utf8.ValidString(id) {
		return verdict{}, metadata.Errorf(metadata.Invalid, "a transactional id has 1 to %d bytes of UTF-8", txn.MaxIDBytes)
	}
	state, err := s.transactionalState(ctx)
	if err != nil {
		return verdict{}, err
	}
	missing := metadata.Errorf(metadata.NotFound, "there is no transactional id %.300q", id)
	if len(coordinating(state)) == 0 {
		return verdict{}, missing
	}
	ctx, cancel := context.WithTimeout(ctx, coordinatorFor)
	defer cancel()
	for ctx.Err() == nil {
		v, err := method.Call(ctx, s.Transport, s.coordinatorOf(s.Metadata.State(), id), id)
		switch {
		case err == nil && v.Found:
			return v, nil
		case err == nil:
			return v, missing
		}
		await.Pause(ctx, handoverPause)
	}
	return verdict{}, fmt.Errorf("the coordinator of %.300q does not answer", id)
}

func (s *server) coordinatorOf(state *metadata.State, id string) ids.Node {
	return state.LeaderOf(s.Transactions.PartitionOf(id))
}

func (s *server) showTransaction(state *metadata.State, d transactions.Description) api.Transaction {
	out := api.Transaction{
		ID:             d.ID,
		State:          d.State.String(),
		ProducerID:     d.Producer.ID,
		ProducerEpoch:  int32(d.Producer.Epoch),
		Coordinator:    int32(s.coordinatorOf(state, d.ID)),
		TimeoutSeconds: d.Timeout.Seconds(),
		Partitions:     []string{},
	}
	if d.Unfinished {
		out.AgeSeconds = new(s.Transactions.Age(d.Began).Seconds())
	}
	for _, id := range d.Partitions {
		if t := state.TopicByID(id.Topic); t != nil {
			out.Partitions = append(out.Partitions, t.PartitionName(id.Index))
		}
	}
	return out
}

func (s *server) showHanging(state *metadata.State, hanging []transactions.Open) []api.HangingTransaction {
	out := []api.HangingTransaction{}
	for _, o := range hanging {
		t := state.TopicByID(o.Partition.Topic)
		if t == nil {
			continue
		}
		shown := api.HangingTransaction{
			Topic:         t.Name,
			Partition:     o.Partition.Index,
			ProducerID:    o.Producer,
			ProducerEpoch: int32(o.Epoch),
			AgeSeconds:    s.Transactions.Age(time.UnixMilli(o.Began)).Seconds(),
		}
		if !t.Internal() {
			shown.FirstOffset = new(int64(o.First))
		}
		out = append(out, shown)
	}
	return out
}
