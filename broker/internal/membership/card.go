package membership

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

const (
	// Path is where Handler belongs on the client port.
	Path = "/v1/join"

	// askTimeout is all that a silent node can add to a start, or to a round of attempts.
	askTimeout = time.Second
	// maxCard bounds what is read from an address that may be anything.
	maxCard = 4 << 10
)

// card is what a node tells anyone who asks. It only points to the peer port,
// where a node must prove itself before it is admitted.
type card struct {
	Empty       bool     `json:"empty"`
	Cluster     string   `json:"cluster"`
	Node        ids.Node `json:"node"` // It is 0 until the node has been admitted.
	Address     string   `json:"address"`
	PeerAddress string   `json:"peer_address"`
	Process     uint64   `json:"process,string"`
	// Proof is what the node asks of other nodes.
	Proof string `json:"proof"`
	// Transitional means that it also takes nodes which are set up otherwise.
	Transitional bool `json:"transitional,omitempty"`
	// First, on an empty node, is the first address of its --join list.
	First string `json:"first,omitempty"`
}

// Handler answers GET Path, from the very start.
func (j *Joiner) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		id := j.who()
		c := card{
			Empty:        id.Cluster == "",
			Cluster:      id.Cluster,
			Node:         id.Node,
			Address:      j.config.Address,
			PeerAddress:  j.config.PeerAddress,
			Process:      j.process,
			Proof:        j.config.Security.Proof(),
			Transitional: j.config.Security.Waived().Any(),
		}
		if c.Empty && len(j.config.Join) > 0 {
			c.First = j.config.Join[0]
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(c) // An asker that has gone needs no answer.
	})
}

// answer is what came back from one address of the --join list.
type answer struct {
	card
	asked string
	self  bool
	err   error
}

func (j *Joiner) askList(ctx context.Context) []answer {
	// A bare transport follows no redirect and uses no proxy.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: j.config.Security.TLS()}
	defer transport.CloseIdleConnections()
	return inParallel(ctx, askTimeout, j.config.Join, func(ctx context.Context, address string) answer {
		a := answer{asked: address, self: address == j.config.Address}
		if !a.self {
			a.card, a.err = j.fetchCard(ctx, transport, address)
			a.self = a.Process == j.process
		}
		return a
	})
}

// fetchCard tries plaintext first on a node that waives TLS, since a port without TLS would log a handshake as a broken request.
func (j *Joiner) fetchCard(ctx context.Context, transport http.RoundTripper, address string) (card, error) {
	security := j.config.Security
	if !security.Demands().TLS {
		c, err := j.fetchCardBy(ctx, transport, "http", address)
		if err == nil || security.TLS() == nil {
			return c, err
		}
	}
	return j.fetchCardBy(ctx, transport, "https", address)
}

func (j *Joiner) fetchCardBy(ctx context.Context, transport http.RoundTripper, scheme, address string) (card, error) {
	target := url.URL{Scheme: scheme, Host: address, Path: Path}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return card{}, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil && target.Scheme == "https" && !errors.Is(err, syscall.ECONNREFUSED) {
		return card{}, fmt.Errorf("%w; it needs a --tls-cert that this node's --tls-ca vouches for", err)
	}
	if err != nil {
		return card{}, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusForbidden && target.Scheme == "http" {
		return card{}, errors.New("it seems to speak TLS only, and this node has no --tls-cert")
	}
	var c card
	err = json.NewDecoder(io.LimitReader(response.Body, maxCard)).Decode(&c)
	plausible := c.PeerAddress != "" && c.Empty == (c.Cluster == "")
	if err != nil || response.StatusCode != http.StatusOK || !plausible {
		return card{}, errors.New("it is not the client port of an ebb node")
	}
	mayDiffer := c.Transitional || j.config.Security.Waived().Any()
	if own := j.config.Security.Proof(); c.Proof != own && !mayDiffer {
		return card{}, fmt.Errorf("it asks nodes for %.40q, and this node is set up for %q", c.Proof, own)
	}
	return c, nil
}
