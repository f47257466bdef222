package conn

import (
	"context"
	"fmt"
	"time"

	"github.com/ebb/ebb/broker/internal/kafka/moveon"
)

// Every request after the login goes through one chain: authenticate, throttle, admit, serve, account.
// The reader takes it as far as fixes its place among the connection's requests, and the
// writer does the rest. An error at any step closes the connection.

// start is the reader's half of the chain.
func (s *session) start(ctx context.Context, h Header, api *API) error {
	if err := s.authenticate(); err != nil {
		return err
	}

	defer s.releaseFrame()
	req, err := s.admit(ctx, h, api)
	if err != nil {
		return err
	}
	s.begun.Add(1)
	bill := s.srv.meters.open(h)

	reply, err := s.serve(ctx, req, api)
	if reply == nil || err != nil {
		s.release(s.claim)
		s.answered.Add(1) // no answer is due
		return err
	}
	s.enqueue(queued{header: h, reply: reply, claim: s.claim, toll: s.toll, bill: bill})
	return nil
}

// finish is the writer's half of the chain: it waits for the end of serving, and accounts for the answer.
func (s *session) finish(ctx context.Context, q queued) error {
	before, start := s.out.Size(), len(s.out.Bytes)
	s.out.toll = q.toll
	err := q.reply.Finish(ctx, q.header, &s.out)
	q.toll.settleFetch(q.header, s.out.Bytes[start:])
	if err != nil {
		return err
	}

	code := q.reply.FirstCode()
	if moveon.Watches(q.header.Key, code) {
		s.client.Answered(q.header.Key, code, time.Now())
	}
	q.bill.account(code, s.out.Size()-before)
	// The chain ends here: nothing delays an answer.
	return nil
}

// authenticate makes sure that the connection's login still holds.
func (s *session) authenticate() error {
	err := s.caller.CheckUser()
	if err != nil {
		s.claimed = s.caller.User()
	}
	return loginFailure(err)
}

// admit waits for the request's turn, its quota and its memory, and reads it.
func (s *session) admit(ctx context.Context, h Header, api *API) (Request, error) {
	// As for any API that is not advertised, the protocol has no answer. The node's log names the remedy.
	if err := s.srv.cfg.Metadata.State().Allow(api.Needs); err != nil {
		return Request{}, fmt.Errorf("%w: %s is not served yet: %w", ErrProtocol, h.Key.Name(), err)
	}
	// Shared memory goes only to a client that has filled its own buffer: a size field alone claims nothing.
	if err := s.fillOwnBuffer(h); err != nil {
		return Request{}, err
	}
	if err := s.awaitTurn(ctx, api); err != nil {
		return Request{}, err
	}
	var err error
	s.toll, err = s.throttle(ctx, h)
	if err != nil {
		return Request{}, err
	}
	req, err := s.readRequest(ctx, h, api)
	if err != nil {
		return Request{}, err
	}
	s.toll.narrow(req)
	s.claim, err = s.claimFor(ctx, req, api)
	return req, err
}

// serve gives the request to its handler.
func (s *session) serve(ctx context.Context, req Request, api *API) (Reply, error) {
	if s.closed && !api.TakesCrossed {
		return nil, nil
	}
	call := Call{Request: req, Caller: s.caller, Crossed: s.closed, api: api, session: s}
	call.Caller.ClientID = s.name()
	call.Caller.API = req.Key
	if s.entrance.Visit != nil {
		call.Caller = call.Caller.Visiting(s.entrance.Visit, s.srv.cfg.Metadata)
	}
	if api.NewWorker != nil {
		return s.workers.of(api, s.stop).Serve(ctx, call)
	}
	return api.Serve(ctx, call)
}
