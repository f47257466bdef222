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
	// maxReply is far above the moves of 100,000 partitions, and holds the largest batch in base64.
	maxReply = 96 << 20
)

// addressBook knows where the nodes are: those that the user named, and those
// that the latest status listed. Each of its methods takes the lock.
type addressBook struct {
	seeds []string

	mu      sync.Mutex
	learned []string
	// first answered last time. Starting there spares each call the wait for
	// a node that is gone.
	first string
}

// inTurn lists every address once, starting with the one to try first.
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

func (r request) timeout() time.Duration {
	if strings.HasPrefix(r.path, "/v1/backup/") || strings.HasPrefix(r.path, "/v1/restore/") {
		return transferTimeout
	}
	return attemptTimeout
}

// call sends req to each node in turn until one can answer. Every answer but a success is an api.Error.
func call[Reply any](ctx context.Context, c *Client, req request) (Reply, error) {
	return send(ctx, c, req, decode[Reply])
}

// submit is call for a request that declares jobs. If they are refused, the 409 carries the jobs and their blockers in
// place of an api.Error. refused tells such a reply by its state, and it is returned together with ErrRefused.
func submit[Reply any](ctx context.Context, c *Client, req request, refused func(Reply) bool) (Reply, error) {
	return send(ctx, c, req, func(r response) (Reply, error) {
		if r.status == http.StatusConflict {
			reply, parsed := parse[Reply](r)
			if parsed && refused(reply) {
				return reply, ErrRefused
			}
		}
		return decode[Reply](r)
	})
}

// response is what one node answered.
type response struct {
	address string
	status  int
	body    []byte
}

// send tries each node in turn, until read finds an answer that no other node would better.
func send[Reply any](ctx context.Context, c *Client, req request, read func(response) (Reply, error)) (Reply, error) {
	var none Reply
	var body []byte
	if req.body != nil {
		var err error
		body, err = json.Marshal(req.body)
		if err != nil {
			return none, failf(ErrInvalid, "%w", err)
		}
	}
	var unavailable, untrusted error
	var silent []string
	for _, address := range c.nodes.inTurn() {
		answer, err := c.exchange(ctx, req, address, body)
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
		reply, err := read(answer)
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

func (c *Client) exchange(ctx context.Context, req request, address string, body []byte) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, req.timeout())
	defer cancel()
	r, err := http.NewRequestWithContext(ctx, req.method, c.scheme+"://"+address+req.path, bytes.NewReader(body))
	if err != nil {
		return response{}, err
	}
	if req.method != http.MethodGet {
		r.Header.Set("Content-Type", "application/json")
	}
	if c.user != "" {
		r.SetBasicAuth(c.user, c.password)
	}
	resp, err := c.web.Do(r)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	return response{address: address, status: resp.StatusCode, body: data}, err
}

// failureKinds has the kind of failure that each status of an api.Error stands for.
var failureKinds = map[int]error{
	http.StatusBadRequest:         ErrInvalid,
	http.StatusUnauthorized:       ErrLogin,
	http.StatusForbidden:          ErrDenied,
	http.StatusNotFound:           ErrNotFound,
	http.StatusConflict:           ErrRefused,
	http.StatusServiceUnavailable: ErrUnavailable,
}

// decode reads a success as the reply, and anything else as an api.Error.
func decode[Reply any](r response) (Reply, error) {
	var none Reply
	if r.status/100 == 2 {
		reply, parsed := parse[Reply](r)
		if !parsed {
			return none, r.foreign()
		}
		return reply, nil
	}
	reasons, parsed := parse[api.Error](r)
	if !parsed || reasons.Message == "" || lacksField(r.status, reasons) {
		return none, r.foreign()
	}
	if kind, known := failureKinds[r.status]; known {
		return none, &failure{kind, &reasons}
	}
	return none, &reasons
}

func parse[Doc any](r response) (doc Doc, ok bool) {
	err := json.Unmarshal(r.body, &doc)
	return doc, err == nil
}

// foreign is the error for a response that is no document of the API.
func (r response) foreign() error {
	return failf(ErrUnreachable, "%s (HTTP %d, but not from ebb's API, or from an older ebb that lacks this call)", r.address, r.status)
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
