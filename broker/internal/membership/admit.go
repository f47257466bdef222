package membership

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

const (
	// admit registers a node that cannot do so itself, because its member has no seat.
	admit peer.Method[application, admission] = "join.admit"
	// lookUp returns what a node's copy of the metadata says of another, or nil.
	lookUp peer.Method[ids.Node, *metadata.Node] = "join.look-up"

	// admitTimeout covers an election, a live check and a commit on a slow disk.
	admitTimeout = 5 * time.Second
)

type application struct {
	Register metadata.Register `json:"register"`
	Process  uint64            `json:"process"`
}

type admission struct {
	Node ids.Node `json:"node"`
	// Incarnation is 0 if the member was admitted earlier. It then registers by itself.
	Incarnation ids.Incarnation `json:"incarnation"`
	Refusal     *metadata.Error `json:"refusal,omitempty"`
}

func removed(node ids.Node) error {
	return metadata.Errorf(metadata.Removed,
		"node %d was removed from the cluster; to join afresh, start with an empty data directory and without this --id", node)
}

func inUse(node ids.Node, peerAddress string) error {
	return metadata.Errorf(metadata.InUse,
		"node %d is running already, with its peer port at %s; "+
			"stop it, or start this one with an empty data directory and another --id", node, peerAddress)
}

func (m *Membership) serveAdmit(ctx context.Context, a application) (admission, error) {
	ctx, cancel := context.WithTimeout(ctx, admitTimeout)
	defer cancel()
	if a.Register.Member == 0 || a.Register.Address == "" || a.Register.PeerAddress == "" {
		return admission{Refusal: metadata.Errorf(metadata.Invalid, "a node needs a member id and two addresses")}, nil
	}
	if err := m.Quorum.Sync(ctx); err != nil {
		return admission{}, err
	}
	admitted, err := m.admit(ctx, a)
	if refusal, ok := errors.AsType[*metadata.Error](err); ok {
		return admission{Refusal: refusal}, nil
	}
	return admitted, err
}

// admit vets an applicant and registers it, unless its member is known already.
func (m *Membership) admit(ctx context.Context, a application) (admission, error) {
	register, err := m.vet(ctx, a)
	if err != nil {
		return admission{}, err
	}
	if known := m.Quorum.State().NodeOf(register.Member); known != nil && !known.Removed {
		// A retry must not register again: it could land late, and end the incarnation that it was meant to begin.
		isRetry := register.Node == 0 || register.Node == known.ID
		if isRetry {
			return admission{Node: known.ID}, nil
		}
	}
	result, err := m.propose(ctx, register)
	return admission{Node: result.Node, Incarnation: result.Incarnation}, err
}

// vet is the live check: it looks whether the last process of the applicant's id is still there.
func (m *Membership) vet(ctx context.Context, a application) (metadata.Register, error) {
	register := a.Register
	register.At = time.Now()
	register.Dead = 0
	register.Starting = m.Quorum.State().Level.Has(release.Readiness)
	last := m.Quorum.State().Node(register.Node)
	if last == nil || last.Removed {
		return register, nil
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	there, err := m.Transport.Identify(ctx, last.PeerAddress)
	sameNode := err == nil && there.Cluster == m.Cluster && there.Node == last.ID
	switch {
	case sameNode && there.Process != a.Process:
		return register, inUse(last.ID, last.PeerAddress)
	case err == nil || errors.Is(err, syscall.ECONNREFUSED):
		register.Dead = last.Incarnation
	}
	return register, nil
}

// propose registers an incarnation that has been vetted. If the id is still taken, its
// holder is silent but may be alive, and time will tell.
func (m *Membership) propose(ctx context.Context, register metadata.Register) (metadata.Result, error) {
	command := metadata.Command{Register: &register}
	var result metadata.Result
	err := m.Quorum.State().Check(command) // This spares the log a refusal at every retry.
	if err == nil {
		result, err = m.Quorum.Propose(ctx, command)
	}
	if refusal, ok := errors.AsType[*metadata.Error](err); ok && refusal.Kind == metadata.InUse {
		return result, notYet(fmt.Sprintf("the session of the process that was node %d, and is silent, to time out", register.Node))
	}
	return result, err
}

func (m *Membership) serveLookUp(_ context.Context, node ids.Node) (*metadata.Node, error) {
	if state := m.Quorum.State(); state != nil {
		return state.Node(node), nil
	}
	return nil, errors.New("this node has no metadata yet")
}
