// Package inspect answers `ebb security check`. It asks every node what it has in use and whom it would lock out,
// and judges whether the next step is safe. It changes nothing.
package inspect

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"sync"
	"time"

	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/broker/internal/keyring"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

const (
	askSecurity peer.Method[question, report] = "security"
	// askFor is how long a silent node delays the answer.
	askFor = 3 * time.Second
)

type question struct {
	Within time.Duration `json:"within"`
	// Seal is that of the asker's secrets, for the nonce. The answer says only whether it fits, so a stranger gets nothing to guess against.
	Nonce string `json:"nonce"`
	Seal  []byte `json:"seal"`
}

// report is one node's answer.
type report struct {
	Security    api.NodeSecurity `json:"security"`
	SameSecrets bool             `json:"same_secrets"`
	// Unused has the flags whose files hold something else than what is in use.
	Unused []string `json:"unused,omitempty"`
	// Refusals says why, for those of them that the node has refused.
	Refusals  map[string]string  `json:"refusals,omitempty"`
	Sightings []lockout.Sighting `json:"sightings,omitempty"`
	// Complete means that there was room for all sightings.
	Complete bool `json:"complete"`
}

// Inspector is one node's end of the check.
type Inspector struct {
	Node      ids.Node
	Transport *peer.Transport
	Keys      *keyring.Keyring
	Lockouts  *lockout.Register
	Started   time.Time
}

// Serve answers other nodes from now on.
func (in *Inspector) Serve() {
	askSecurity.Handle(in.Transport, func(_ context.Context, q question) (report, error) { return in.report(q), nil })
}

func (in *Inspector) report(q question) report {
	now := time.Now()
	// This comes first, so that a file which is taken up meanwhile is not missed by both.
	unused := in.Keys.Unused()
	keys := in.Keys.Keys()
	r := report{Security: keys.Inventory(now), SameSecrets: hmac.Equal(q.Seal, keys.Seal(q.Nonce)), Unused: unused}
	r.Refusals = map[string]string{}
	for _, e := range in.Keys.Refused() {
		r.Refusals[e.Flag] = e.Refusal.Error()
	}
	demands, waived := in.Keys.Peers().Demands(), in.Keys.Peers().Waived()
	r.Security.Node = int32(in.Node)
	r.Security.Logins = demand(demands.Proof, waived.Proof)
	r.Security.TLS = demand(demands.TLS, waived.TLS)
	r.Security.Started = in.Started.UTC()
	r.Sightings, r.Complete = in.Lockouts.Since(now.Add(-q.Within))
	return r
}

func demand(made, waived bool) api.Demand {
	switch {
	case made:
		return api.DemandRequired
	case waived:
		return api.DemandOptional
	}
	return api.DemandOff
}

// Check asks every node of a state but those that are drained and down.
func (in *Inspector) Check(ctx context.Context, state *metadata.State, within time.Duration) api.Security {
	ctx, cancel := context.WithTimeout(ctx, askFor)
	defer cancel()
	q := question{Within: within, Nonce: rand.Text()}
	q.Seal = in.Keys.Keys().Seal(q.Nonce)
	var answers []*answer
	var asking sync.WaitGroup
	for _, n := range state.Members() {
		drained := n.Draining && state.JobFor(metadata.KindDrain, n.ID).Phase == metadata.Done
		if drained && !n.Up {
			continue
		}
		a := &answer{node: n.ID}
		answers = append(answers, a)
		asking.Go(func() { a.report, a.err = askSecurity.Call(ctx, in.Transport, n.ID, q) })
	}
	asking.Wait()
	return judge(state, in.Node, answers)
}
