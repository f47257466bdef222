package txns

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/broker/internal/transactions"
)

// perSurvey stands for an answer that is built from what the node holds, which no request tells. It bounds how many are built at once.
const perSurvey = 1 << 20

// framing is about what one item of a response takes when it is encoded, besides its text.
const framing = 48

type described = kmsg.DescribeTransactionsResponseTransactionState

// DescribeTransactions describes transactional ids. It leaves out the topics that the caller may not describe.
type DescribeTransactions struct{ Router *Router }

func (DescribeTransactions) Shape() shape.Shape {
	return shape.Struct(shape.Besides(perSurvey), shape.Names())
}

func (h DescribeTransactions) Start(ctx context.Context, caller access.Caller, req *kmsg.DescribeTransactionsRequest) conn.Wait {
	var asked []string
	// An id is answered once, or a few bytes could ask for a large transaction again and again.
	waits := map[string]func() transactions.Description{}
	for _, id := range req.TransactionalIDs {
		switch {
		case waits[id] != nil:
			continue
		case id == "":
			waits[id] = undescribed(kerr.InvalidRequest)
		case !caller.Passes(access.Describe, access.TransactionalID(id)):
			waits[id] = undescribed(kerr.TransactionalIDAuthorizationFailed)
		default:
			waits[id] = h.Router.Local.Describe(ctx, id)
		}
		asked = append(asked, id)
	}
	return func() kmsg.Response {
		resp := kmsg.NewPtrDescribeTransactionsResponse()
		for _, id := range asked {
			resp.TransactionStates = append(resp.TransactionStates, h.show(caller, id, waits[id]()))
		}
		return resp
	}
}

func undescribed(why *kerr.Error) func() transactions.Description {
	return func() transactions.Description { return transactions.Description{Err: why} }
}

func (h DescribeTransactions) show(caller access.Caller, id string, d transactions.Description) described {
	if d.Err != nil {
		return described{TransactionalID: id, ErrorCode: d.Err.Code}
	}
	shown := described{
		TransactionalID: id,
		State:           d.State.String(),
		TimeoutMillis:   int32(d.Timeout.Milliseconds()),
		StartTimestamp:  -1,
		ProducerID:      d.Producer.ID,
		ProducerEpoch:   d.Producer.Epoch,
	}
	if !d.Began.IsZero() {
		shown.StartTimestamp = d.Began.UnixMilli()
	}
	state := h.Router.Metadata.State()
	for _, p := range d.Partitions {
		t := state.TopicByID(p.Topic)
		if t == nil || !caller.May(access.Describe, access.Topic(t.Name)) {
			continue
		}
		if n := len(shown.Topics); n == 0 || shown.Topics[n-1].Topic != t.Name {
			shown.Topics = append(shown.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: t.Name})
		}
		last := &shown.Topics[len(shown.Topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return shown
}

func (DescribeTransactions) EncodedSize(resp *kmsg.DescribeTransactionsResponse) int {
	size := 0
	for _, s := range resp.TransactionStates {
		for _, t := range s.Topics {
			size += framing + len(t.Topic) + 4*len(t.Partitions)
		}
	}
	return size
}

func (DescribeTransactions) FirstCode(resp *kmsg.DescribeTransactionsResponse) int16 {
	var code int16
	for _, s := range resp.TransactionStates {
		code = cmp.Or(code, s.ErrorCode)
	}
	return code
}
