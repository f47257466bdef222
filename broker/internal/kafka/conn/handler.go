package conn

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/release"
)

// Handler is how one API is served. Most are made by Plain or Deferred.
type Handler struct {
	// Shape is nil for a request without lists.
	Shape shape.Shape
	// Serve starts a request, on its connection's reader. A nil reply means that
	// no answer is due; an error closes the connection.
	Serve func(context.Context, Call) (Reply, error)
	// NewWorker takes the place of Serve for an API that keeps state for each
	// connection. The worker may end the connection by calling stop.
	NewWorker func(stop context.CancelCauseFunc) Worker
	// FirstCode returns the first error code in a response that was given to Call.Answer, or 0.
	FirstCode func(kmsg.Response) int16

	// Needs is the feature without which the API is neither advertised nor served.
	Needs release.Feature
	// Pipelined requests start while earlier ones still wait. The others start
	// once those are answered, and so see their effects.
	Pipelined bool
	// InPlace requests are not decoded into memory of their own, and are done
	// with their frame when Serve returns.
	InPlace bool
	// TakesCrossed says that the handler is given requests that are Crossed. Others are dropped.
	TakesCrossed bool
}

// Call is a request that has been admitted, and who sent it.
type Call struct {
	Request
	Caller access.Caller
	// Crossed says that the request was on its way when the node closed the connection. It can have no answer.
	Crossed bool

	api     *API
	session *session
}

// Reply is the part of a request that is left once its place among the connection's requests is fixed.
// Its methods are called on the connection's writer.
type Reply interface {
	// Ready reports whether Finish would return at once.
	Ready() bool
	// Finish waits for the outcome and adds the response to out. An error closes the connection.
	Finish(ctx context.Context, h Header, out *Output) error
	// FirstCode returns the first error code of the finished response, or 0. The metrics count it.
	FirstCode() int16
}

// Answer returns a reply with nothing to wait for.
func (c Call) Answer(resp kmsg.Response) Reply { return answered{resp: resp, api: c.api} }

type answered struct {
	resp kmsg.Response
	api  *API
}

func (answered) Ready() bool { return true }

func (a answered) Finish(_ context.Context, h Header, out *Output) error { return out.Add(h, a.resp) }

func (a answered) FirstCode() int16 { return a.api.FirstCode(a.resp) }
