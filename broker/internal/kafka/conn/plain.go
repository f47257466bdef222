package conn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// PerDescribed is the memory that an answer takes, built and encoded, for each topic, partition or the like that it describes.
const PerDescribed = 320

// PlainAPI is an API that has its answer when its method returns.
type PlainAPI[Req kmsg.Request, Resp kmsg.Response] interface {
	// Shape is the layout of the request, or nil if that has no lists.
	Shape() shape.Shape
	// AnswerCost estimates the memory of an answer that grows with the cluster, so that a few
	// bytes can ask for it. It is 0 for one that grows only with the request, which Shape covers.
	AnswerCost(Req) int
	// Answer serves a request. The request's byte fields are valid only until it returns.
	Answer(context.Context, access.Caller, Req) Resp
	// FirstCode returns the first error code in a response, in the sequence of its fields, or 0.
	FirstCode(Resp) int16
}

// Plain returns a handler that serves a request once the connection's earlier ones are answered.
func Plain[Req kmsg.Request, Resp kmsg.Response](api PlainAPI[Req, Resp]) Handler {
	audited, _ := api.(Audited[Req, Resp])
	serve := func(ctx context.Context, call Call) (Reply, error) {
		req, err := Decode[Req](call.Request)
		if err != nil {
			return nil, err
		}
		s := call.session
		s.claim.answer, err = s.roomForAnswer(ctx, api.AnswerCost(req))
		if err != nil {
			return nil, err
		}
		resp := api.Answer(ctx, call.Caller, req)
		if audited != nil {
			call.Caller.Record(ctx, audited.Changes(req, resp)...)
		}
		resp.SetVersion(call.Version)
		return call.Answer(resp), nil
	}
	return Handler{
		Shape:     api.Shape(),
		Serve:     serve,
		FirstCode: func(resp kmsg.Response) int16 { return api.FirstCode(resp.(Resp)) },
	}
}
