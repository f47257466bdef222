package conn

import (
	"context"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/buffer"
)

// sharedFrame is the memory of a frame that does not fit its connection's own buffer.
type sharedFrame struct {
	lease  *Lease
	memory *buffer.Shared
}

// fillOwnBuffer waits for the whole of a small frame, or the start of a large one.
func (s *session) fillOwnBuffer(h Header) error {
	s.expect(h.Size, s.srv.cfg.Limits.Transfer)
	_, err := s.in.Peek(min(h.Size, readBufferSize))
	return err
}

// awaitTurn waits for the earlier requests whose effects this one must see, and for room for its answer.
func (s *session) awaitTurn(ctx context.Context, api *API) error {
	s.workers.hurryOthers(api)
	if !api.Pipelined {
		s.pending.Wait()
	}
	// Responses are charged after they are built, so none that can be large is built while the node is overdrawn.
	neverLarge := api.Key == kmsg.Produce || api.Key == kmsg.Heartbeat
	if neverLarge {
		return nil
	}
	room, err := s.srv.cfg.Memory.Responses.take(ctx, 0, nil)
	room.Release()
	return err
}

func (s *session) readRequest(ctx context.Context, h Header, api *API) (Request, error) {
	frame, err := s.readFrame(ctx, h, api)
	if err != nil {
		return Request{}, err
	}
	clientID, body, err := SplitFrame(h, frame)
	if err != nil {
		return Request{}, err
	}
	if s.name() != string(clientID) {
		s.clientID.Store(new(string(clientID)))
	}
	s.lastHeard.Store(time.Now().UnixNano())
	return Request{Header: h, Body: body, Memory: s.frame.memory}, nil
}

// readFrame returns bytes that are valid until releaseFrame, which must follow even an error.
func (s *session) readFrame(ctx context.Context, h Header, api *API) ([]byte, error) {
	if h.Size <= readBufferSize {
		frame, err := s.in.Peek(h.Size)
		_, _ = s.in.Discard(h.Size) // the bytes are buffered, and stay put until the next read
		return frame, err
	}
	lease, err := s.srv.cfg.Memory.Requests.take(ctx, api.frameCost(h.Size), s.evict)
	if err != nil {
		return nil, err
	}
	s.frame = sharedFrame{lease: lease, memory: buffer.Share(h.Size)}
	frame := s.frame.memory.Bytes[:h.Size]
	s.expect(h.Size, s.srv.cfg.Limits.Transfer)
	if _, err := io.ReadFull(s.in, frame); err != nil {
		return nil, err
	}
	if api.InPlace {
		lease.pin()
	}
	return frame, nil
}

func (s *session) releaseFrame() {
	if s.frame.lease == nil {
		return
	}
	s.frame.memory.Release()
	s.frame.lease.Release()
	s.frame = sharedFrame{}
}
