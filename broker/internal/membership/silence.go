package membership

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// askSightings returns where a node has last seen each of the others.
const askSightings peer.Method[struct{}, map[ids.Node]string] = "join.sightings"

func (m *Membership) serveSightings(context.Context, struct{}) (map[ids.Node]string, error) {
	return m.Transport.Sightings(), nil
}

// askAround asks the nodes that answer where the others are. Two voters that
// have both moved may know of each other only through a third node.
func (m *Membership) askAround(ctx context.Context, answered map[ids.Node]*metadata.Node, missing map[ids.Node]error) {
	if len(missing) == 0 {
		return
	}
	inParallel(ctx, askTimeout, slices.Collect(maps.Keys(answered)), func(ctx context.Context, witness ids.Node) error {
		sightings, err := askSightings.Call(ctx, m.Transport, witness, struct{}{}) // One that fails has none to give.
		for node, address := range sightings {
			if missing[node] == nil {
				continue
			}
			found := m.isAt(ctx, node, address)
			if found {
				m.Transport.SawAddress(node, address)
			}
		}
		return err
	})
}

func (m *Membership) isAt(ctx context.Context, node ids.Node, address string) bool {
	there, err := m.Transport.Identify(ctx, address)
	return err == nil && there.Cluster == m.Cluster && there.Node == node
}

// explainSilence says why there is no quorum, given why nodes did not answer and how many did.
// To rebuild the quorum while a member runs would fork the metadata, so that is suggested only when none shows a sign of life.
func (m *Membership) explainSilence(state *metadata.State, failures map[ids.Node]error, answered int) string {
	var silent []ids.Node
	var reasons []string
	signOfLife := answered > 0
	for _, node := range state.Members() {
		err := failures[node.ID]
		if err == nil {
			continue
		}
		reason, alive := m.diagnose(node.ID, err)
		signOfLife = signOfLife || alive
		if state.Votes(node) {
			silent = append(silent, node.ID)
			reasons = append(reasons, reason)
		}
	}
	if len(silent) == 0 {
		return "the metadata quorum to elect a leader; every voter answers, so check that they can dial this node at " +
			m.Transport.Self().Address
	}
	text := fmt.Sprintf("the metadata quorum, which needs most of its %d voters; nodes %v do not answer: %s",
		len(state.Voters), silent, strings.Join(reasons, "; "))
	if !signOfLife {
		text += " (if they are gone for good, start one survivor with --recover-quorum)"
	}
	return text
}

// diagnose says why a call to a node failed, and whether a member may be running at its address all the same.
func (m *Membership) diagnose(node ids.Node, err error) (reason string, alive bool) {
	if refused, ok := errors.AsType[*peer.RefusedError](err); ok {
		itself := refused.Remote.Process == m.Transport.Self().Process
		return err.Error(), refused.Remote.Cluster == m.Cluster && !itself
	}
	_, answered := errors.AsType[*peer.RemoteError](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	failed, broken := errors.AsType[*net.OpError](err)
	cannotDial := broken && failed.Op == "dial"
	switch {
	case answered, distrusted, errors.Is(err, peer.ErrUnproven):
		return err.Error(), true
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("node %d is silent", node), false
	case errors.Is(err, peer.ErrNoAddress), cannotDial:
		return err.Error(), false
	}
	// The error's own text has a port that changes, and would be logged anew each time.
	return fmt.Sprintf("the port of node %d accepts and hangs up, as it does if the cluster secret or the TLS settings differ", node), true
}
