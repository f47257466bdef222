package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ebb/ebb/client/api"
)

const (
	// attemptTimeout gives up on a frozen node, which still accepts
	// connections. It is longer than a node waits for a quorum.
	attemptTimeout = 10 * time.Second
	// maxReply is far above the moves of 100,000 partitions.
	maxReply = 64 << 20
)

// addressBook knows where the nodes are: those that the user named, and those
// that the latest status listed.
type addressBook struct {
	seeds []string

	mu      sync.Mutex
	learned []string
	// first answered last time. Starting there spares each call the wait for
	// a node that is gone.
	first string
}

// inTurn lists every address once, in the order in which to try them.
func (b *addressBook) inTurn() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []string
	for _, address := range slices.Concat(b.seeds, b.learned) {
		if !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	i := max(slices.Index(all, b.first), 0)
	return slices.Concat(all[i:], all[:i])
}

func (b *addressBook) prefer(address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.first = address
}

// moveOn starts the next call at another node. One that sees no quorum may
// only be cut off from it.
func (b *addressBook) moveOn() {
	all := b.inTurn()
	b.prefer(all[1%len(all)])
}

// learn reports whether the addresses are others than before.
func (b *addressBook) learn(nodes []api.Node) (changed bool) {
	var listed []string
	for _, n := range nodes {
		if n.Address != "" {
			listed = append(listed, n.Address)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	changed = !slices.Equal(listed, b.learned)
	b.learned = listed
	return changed
}

// request is one call of the HTTP API. Every call may be repeated.
type request struct {
	method, path string
	body         any
}

// call sends req to each node in turn until one can answer. A refusal that
// carries the document which was asked for returns that too.
func call[Reply any](ctx context.Context, c *Client, req request) (Reply, error) {
	var none Reply
	var body []byte
	if req.body != nil {
		var err error
		if body, err = json.Marshal(req.body); err != nil {
			return none, failf(ErrInvalid, "%w", err)
		}
	}
	var unavailable, untrusted error
	var silent []string
	for _, address := range c.nodes.inTurn() {
		status, data, err := c.exchange(ctx, req, address, body)
		if ctx.Err() != nil {
			return none, ctx.Err()
		}
		if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			untrusted = failf(ErrUnreachable, "cannot trust %s: %w", address, cause)
		}
		if err != nil {
			silent = append(silent, fmt.Sprintf("%s (%v)", address, innermost(err)))
			continue
		}
		reply, err := decode[Reply](address, status, data)
		switch {
		case errors.Is(err, ErrUnavailable):
			unavailable = err
		case errors.Is(err, ErrUnreachable):
			silent = append(silent, err.Error())
		default:
			c.nodes.prefer(address)
			return reply, err
		}
	}
	if err := cmp.Or(unavailable, untrusted); err != nil {
		return none, err
	}
	return none, failf(ErrUnreachable, "cannot reach the cluster at %s", strings.Join(silent, ", "))
}

func (c *Client) exchange(ctx context.Context, req request, address string, body []byte) (status int, data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, req.method, c.scheme+"://"+address+req.path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if req.method != http.MethodGet {
		r.Header.Set("Content-Type", "application/json")
	}
	if c.user != "" {
		r.SetBasicAuth(c.user, c.password)
	}
	resp, err := c.web.Do(r)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	data, err = io.ReadAll(io.LimitReader(resp.Body, maxReply))
	return resp.StatusCode, data, err
}

func decode[Reply any](address string, status int, data []byte) (Reply, error) {
	var reply Reply
	var problem api.Error
	success := status/100 == 2
	if !success && json.Unmarshal(data, &problem) == nil && problem.Message != "" {
		switch status {
		case http.StatusBadRequest:
			return reply, &failure{ErrInvalid, &problem}
		case http.StatusUnauthorized:
			return reply, &failure{ErrLogin, &problem}
		case http.StatusForbidden:
			return reply, &failure{ErrDenied, &problem}
		case http.StatusNotFound:
			return reply, &failure{ErrNotFound, &problem}
		case http.StatusConflict:
			return reply, &failure{ErrRefused, &problem}
		case http.StatusServiceUnavailable:
			return reply, &failure{ErrUnavailable, &problem}
		}
		return reply, &problem
	}
	if !success && status != http.StatusConflict || json.Unmarshal(data, &reply) != nil {
		return reply, failf(ErrUnreachable, "%s (HTTP %d, but not from ebb's API, or from an older ebb that lacks this call)", address, status)
	}
	if !success {
		return reply, ErrRefused
	}
	return reply, nil
}

// innermost drops the method, URL and address that net/http repeats.
func innermost(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok && failed.Timeout() {
		return errors.New("timed out")
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
