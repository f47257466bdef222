package conn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// Wait waits for a response. It is called once, on the connection's writer.
type Wait = func() kmsg.Response

// AtOnce is the Wait for a response that is at hand.
func AtOnce(resp kmsg.Response) Wait { return func() kmsg.Response { return resp } }

// DeferredAPI is an API whose answer may take long, while the connection's later requests go on.
type DeferredAPI[Req kmsg.Request, Resp kmsg.Response] interface {
	// Shape is the layout of the request, or nil if that has no lists.
	Shape() shape.Shape
	// Start sets a request on its way. The request's byte fields are valid only until it returns.
	Start(context.Context, access.Caller, Req) Wait
	// EncodedSize is about the size of a response that shares its text and bytes with the node's state until
	// it is encoded. It is 0 for one that grows only with the request, which Shape covers.
	EncodedSize(Resp) int
	// FirstCode returns the first error code in a response, in the sequence of its fields, or 0.
	FirstCode(Resp) int16
}

// Deferred returns a handler whose requests are pipelined.
func Deferred[Req kmsg.Request, Resp kmsg.Response](api DeferredAPI[Req, Resp]) Handler {
	audited, _ := api.(Audited[Req, Resp])
	serve := func(ctx context.Context, call Call) (Reply, error) {
		req, err := Decode[Req](call.Request)
		if err != nil {
			return nil, err
		}
		reply := &awaited[Req, Resp]{api: api, wait: api.Start(ctx, call.Caller, req)}
		if audited != nil {
			reply.wait = thenRecord(ctx, reply.wait, audited, call.Caller, req)
		}
		return reply, nil
	}
	return Handler{
		Shape:     api.Shape(),
		Serve:     serve,
		FirstCode: func(resp kmsg.Response) int16 { return api.FirstCode(resp.(Resp)) },
		Pipelined: true,
	}
}

// awaited is the reply of a DeferredAPI.
type awaited[Req kmsg.Request, Resp kmsg.Response] struct {
	api  DeferredAPI[Req, Resp]
	wait Wait
	resp Resp
}

func (*awaited[Req, Resp]) Ready() bool { return false }

func (a *awaited[Req, Resp]) Finish(ctx context.Context, h Header, out *Output) error {
	a.resp = a.wait().(Resp)
	a.resp.SetVersion(h.Version)
	if err := out.prepare(ctx, a.api.EncodedSize(a.resp)); err != nil {
		return err
	}
	return out.Add(h, a.resp)
}

func (a *awaited[Req, Resp]) FirstCode() int16 { return a.api.FirstCode(a.resp) }
