package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/transactions"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

const (
	askFence     peer.Method[string, verdict]               = "fence-transaction"
	askAbortOpen peer.Method[[]transactions.Open, struct{}] = "abort-hanging"

	// markersFor is how long the answer to an abort waits for its markers.
	markersFor = 2 * time.Second
)

func (s *server) abort(r *http.Request) (api.Abort, error) {
	request, err := read[api.AbortRequest](r)
	switch {
	case err != nil:
		return api.Abort{}, err
	case (request.ID == "") == (request.ProducerID == nil):
		return api.Abort{}, metadata.Errorf(metadata.Invalid, "name either a transactional id, or the producer of a hanging transaction")
	case request.ID != "" && (request.Topic != "" || request.Partition != nil):
		return api.Abort{}, metadata.Errorf(metadata.Invalid, "a transactional id is aborted in all its partitions: name none")
	case request.Partition != nil && request.Topic == "":
		return api.Abort{}, metadata.Errorf(metadata.Invalid, "a partition needs its topic")
	case request.ID != "":
		return s.abortID(r.Context(), request.ID)
	}
	return s.abortHanging(r.Context(), request)
}

func (s *server) abortID(ctx context.Context, id string) (api.Abort, error) {
	v, err := s.askCoordinator(ctx, askFence, id)
	if err != nil {
		return api.Abort{}, err
	}
	state := v.Description.State
	committed := state == kmsg.TransactionStatePrepareCommit || state == kmsg.TransactionStateCompleteCommit
	if committed && !v.Aborted {
		return api.Abort{}, metadata.Errorf(metadata.Conflict, "the latest transaction of %.300q is committed, and cannot be aborted", id)
	}
	shown := s.showTransaction(s.Metadata.State(), v.Description)
	return api.Abort{Aborted: v.Aborted, Transaction: &shown, Hanging: []api.HangingTransaction{}}, nil
}

func (s *server) abortHanging(ctx context.Context, request api.AbortRequest) (api.Abort, error) {
	sv, err := s.survey(ctx)
	if err != nil {
		return api.Abort{}, err
	}
	chosen, err := sv.choose(request)
	if err != nil {
		return api.Abort{}, err
	}
	byLeader := map[ids.Node][]transactions.Open{}
	for _, o := range chosen {
		leader := s.Metadata.State().LeaderOf(o.Partition)
		byLeader[leader] = append(byLeader[leader], o)
	}
	if len(gather(ctx, s.Transport, askAbortOpen, byLeader)) < len(byLeader) {
		return api.Abort{}, errors.New("a partition has not confirmed the abort, and may take no writes; it is safe to try again")
	}
	return api.Abort{Aborted: true, Hanging: s.showHanging(sv.state, chosen)}, nil
}

// choose returns the hanging transactions that a request names, or why there are none.
func (sv survey) choose(request api.AbortRequest) ([]transactions.Open, error) {
	producer, topic := *request.ProducerID, sv.state.Topic(request.Topic)
	switch {
	case request.Topic != "" && topic == nil:
		return nil, metadata.Errorf(metadata.NotFound, "there is no topic %.300q; `ebb topic list` shows the topics", request.Topic)
	case !sv.allCoordinators:
		return nil, errors.New("a coordinator does not answer, so no transaction is known to hang")
	}
	other := func(o transactions.Open) bool {
		otherTopic := topic != nil && o.Partition.Topic != topic.ID
		otherPartition := request.Partition != nil && o.Partition.Index != *request.Partition
		return o.Producer != producer || otherTopic || otherPartition
	}
	if chosen := slices.DeleteFunc(slices.Clone(sv.hanging), other); len(chosen) > 0 {
		return chosen, nil
	}
	for _, o := range slices.DeleteFunc(slices.Clone(sv.open), other) {
		for _, d := range sv.unfinished {
			if d.MayEnd(o) && slices.Contains(d.Partitions, o.Partition) {
				return nil, metadata.Errorf(metadata.Conflict, "the transaction of producer %d does not hang: its coordinator has it as "+
					"%.300q, in the state %s; give that id to `ebb txn abort`, which leaves no part of it behind", producer, d.ID, d.State)
			}
		}
	}
	if !sv.allPartitions {
		return nil, fmt.Errorf("no hanging transaction of producer %d was found, but some partitions do not answer", producer)
	}
	where := ""
	if topic != nil {
		where = " there"
	}
	return nil, metadata.Errorf(metadata.NotFound, "producer %d has no hanging transaction%s", producer, where)
}
