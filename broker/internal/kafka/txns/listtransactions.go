package txns

import (
	"context"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/txn"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// maxPatternBytes bounds the time that a pattern takes to match every id.
const maxPatternBytes = 1024

// ListTransactions lists the transactional ids that this node coordinates, and that the caller may describe.
type ListTransactions struct{ Router *Router }

func (ListTransactions) Shape() shape.Shape {
	return shape.Struct(
		shape.Besides(perSurvey),
		shape.Names(), // states
		shape.Values(shape.PerPartition, shape.Int64), // producers
		shape.Since(1, shape.Int64),                   // duration
		shape.Since(2, shape.Text),                    // pattern
	)
}

func (h ListTransactions) Start(ctx context.Context, caller access.Caller, req *kmsg.ListTransactionsRequest) conn.Wait {
	resp := kmsg.NewPtrListTransactionsResponse()
	f, valid := newFilter(req)
	if !valid {
		resp.ErrorCode = kerr.InvalidRegularExpression.Code
		return conn.AtOnce(resp)
	}
	resp.UnknownStateFilters = f.unknownStates
	return func() kmsg.Response {
		// Without this, the ids of a partition that has just come here would be missing.
		h.Router.Metadata.Fresh(ctx)
		summaries, err := h.Router.Local.Summaries(ctx)
		if err != nil {
			resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code
			return resp
		}
		for _, s := range summaries {
			if f.passes(s) && caller.May(access.Describe, access.TransactionalID(s.ID)) {
				resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
					TransactionalID: s.ID, ProducerID: s.Producer.ID, TransactionState: s.State.String(),
				})
			}
		}
		return resp
	}
}

func (ListTransactions) EncodedSize(resp *kmsg.ListTransactionsResponse) int {
	size := 0
	for _, s := range resp.TransactionStates {
		size += framing + len(s.TransactionalID)
	}
	return size
}

func (ListTransactions) FirstCode(resp *kmsg.ListTransactionsResponse) int16 { return resp.ErrorCode }

// filter is what a request asks for. An empty map, a nil pattern and a zero time let everything pass.
type filter struct {
	states        map[string]bool
	unknownStates []string
	producers     map[int64]bool
	beganBefore   time.Time
	pattern       *regexp.Regexp
}

func newFilter(req *kmsg.ListTransactionsRequest) (_ filter, valid bool) {
	f := filter{states: map[string]bool{}, producers: map[int64]bool{}}
	for _, name := range req.StateFilters {
		f.states[name] = true
		if state, err := kmsg.ParseTransactionState(name); err != nil || state.String() != name {
			f.unknownStates = append(f.unknownStates, name)
		}
	}
	for _, id := range req.ProducerIDFilters {
		f.producers[id] = true
	}
	if req.DurationFilterMillis >= 0 {
		f.beganBefore = time.UnixMilli(time.Now().UnixMilli() - req.DurationFilterMillis)
	}
	if req.TransactionalIDPattern == nil || *req.TransactionalIDPattern == "" {
		return f, true
	}
	if len(*req.TransactionalIDPattern) > maxPatternBytes {
		return f, false
	}
	var err error
	f.pattern, err = regexp.Compile("^(?:" + *req.TransactionalIDPattern + ")$")
	return f, err == nil
}

func (f filter) passes(s txn.Summary) bool {
	switch {
	case len(f.states) > 0 && !f.states[s.State.String()]:
		return false
	case len(f.producers) > 0 && !f.producers[s.Producer.ID]:
		return false
	case !f.beganBefore.IsZero() && !s.Began.Before(f.beganBefore):
		return false
	}
	return f.pattern == nil || f.pattern.MatchString(s.ID)
}
