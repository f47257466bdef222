package peer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/ebb/ebb/internal/ids"
)

// Method names a call and fixes its types, which travel as JSON.
type Method[Req, Resp any] string

// RemoteError is the text of an error that a handler on another node returned.
// An outcome that the caller must tell apart belongs in the response.
type RemoteError struct {
	Node    ids.Node
	Message string
}

func (e *RemoteError) Error() string { return fmt.Sprintf("node %d: %s", e.Node, e.Message) }

const notServed = "is not served here, or not yet"

// NotServed reports whether a call reached a node that does not know it: one of an older release, or one that is starting.
func NotServed(err error) bool {
	remote, ok := errors.AsType[*RemoteError](err)
	return ok && strings.HasSuffix(remote.Message, notServed)
}

// A request is a frame "method\nJSON". Its reply is "\nJSON", or "error\n" and the error's text.
const (
	separator = "\n"
	failed    = "error"
)

type method func(ctx context.Context, request []byte) ([]byte, error)

// Handle serves the method from now on. The handler's context ends when the caller gives up. It takes the transport's lock.
func (m Method[Req, Resp]) Handle(t *Transport, handler func(context.Context, Req) (Resp, error)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.methods[string(m)] = func(ctx context.Context, body []byte) ([]byte, error) {
		var request Req
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, fmt.Errorf("malformed %s request: %w", m, err)
		}
		response, err := handler(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(response)
	}
}

// Call runs the method on a node, at most once. A call to this node uses no
// connection but behaves the same, down to the type of a handler's error.
func (m Method[Req, Resp]) Call(ctx context.Context, t *Transport, node ids.Node, request Req) (Resp, error) {
	var response Resp
	body, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	var reply []byte
	if node == t.self.Node && node != ids.NoNode {
		reply = t.dispatch(ctx, string(m), body)
	} else {
		reply, err = t.exchange(ctx, node, string(m), body)
	}
	if err != nil {
		return response, err
	}
	status, body, _ := bytes.Cut(reply, []byte(separator))
	if len(status) > 0 {
		if ctx.Err() != nil {
			return response, ctx.Err()
		}
		return response, &RemoteError{Node: node, Message: string(body)}
	}
	if err := json.Unmarshal(body, &response); err != nil {
		return response, fmt.Errorf("node %d: malformed %s response: %w", node, m, err)
	}
	return response, nil
}

// dispatch runs a method's handler, and returns the reply's frame. It takes the lock to find the handler.
func (t *Transport) dispatch(ctx context.Context, name string, request []byte) []byte {
	t.mu.Lock()
	handler := t.methods[name]
	t.mu.Unlock()
	if handler == nil {
		return fmt.Appendf(nil, "%s%sthe call %.64q %s", failed, separator, name, notServed)
	}
	response, err := handler(ctx, request)
	if err != nil {
		return []byte(failed + separator + err.Error())
	}
	return append([]byte(separator), response...)
}

// serveCalls answers one call at a time. It keeps reading meanwhile, to see the caller hang up.
func (t *Transport) serveCalls(ctx context.Context, c *Conn) {
	var reading sync.WaitGroup
	defer reading.Wait()
	defer c.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	requests := make(chan []byte)
	reading.Go(func() {
		defer cancel()
		pump(ctx, c, requests)
	})
	for request := range requests {
		name, body, _ := bytes.Cut(request, []byte(separator))
		err := c.Send(t.dispatch(ctx, t.methodFor(c.remote, string(name)), body))
		if errors.Is(err, ErrFrameTooLarge) {
			err = c.Send([]byte(failed + separator + err.Error()))
		}
		if err != nil {
			return
		}
		if err := c.Flush(); err != nil {
			return
		}
	}
}

// pump passes on copies of the frames that arrive, and closes the channel when the connection ends.
func pump(ctx context.Context, c *Conn, frames chan<- []byte) {
	defer close(frames)
	for {
		frame, err := c.Receive()
		if err != nil {
			return
		}
		select {
		case frames <- bytes.Clone(frame):
		case <-ctx.Done():
			return
		}
	}
}

var errHungUp = errors.New("the connection closed before the reply")

// exchange sends a request to another node, on an idle connection if there is one, and returns the reply's frame.
func (t *Transport) exchange(ctx context.Context, node ids.Node, name string, body []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := t.callers.take(node)
	if c == nil {
		var err error
		c, err = t.newCaller(ctx, node)
		if err != nil {
			return nil, err
		}
	}
	release := context.AfterFunc(ctx, c.hangUp)
	done := watchReply(ctx, c.conn)
	reply, err := c.exchange(name, body)
	done()
	stillOpen := release()
	if stillOpen && err == nil {
		t.callers.put(node, c)
	} else {
		c.hangUp()
	}
	if err != nil {
		return nil, fmt.Errorf("node %d: %w", node, cmp.Or(ctx.Err(), err))
	}
	return reply, nil
}
