package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// scout returns a transport that claims to be no node, for the time before this
// process knows that it may be one. It answers on the port, so that nobody
// waits for it.
func (j *Joiner) scout(port *port, generation uint64) (_ *peer.Transport, stop func()) {
	transport := j.transport(ids.NoNode, generation, nil)
	served := make(chan struct{})
	go func() {
		defer close(served)
		_ = transport.Serve(context.Background(), port.lease()) // a dead port shows once the node serves on it
	}()
	return transport, func() {
		transport.Close()
		<-served
	}
}

// survey finds the other processes of this cluster, at the addresses that are known and by the --join list.
func (j *Joiner) survey(ctx context.Context, scout *peer.Transport, addresses []string) ([]peer.Hello, error) {
	id, timeout := j.who(), askTimeout
	if j.config.RecoverQuorum {
		timeout = surveyTimeout
	}
	answers := j.askList(ctx)
	if err := j.checkList(answers); err != nil {
		return nil, err
	}
	addresses = slices.AppendSeq(addresses, maps.Values(id.Peers))
	for _, a := range answers {
		if a.Cluster == id.Cluster && !a.self {
			addresses = append(addresses, a.PeerAddress)
		}
	}
	slices.Sort(addresses)
	hellos := inParallel(ctx, timeout, slices.Compact(addresses), func(ctx context.Context, address string) peer.Hello {
		hello, _ := scout.Identify(ctx, address) // whoever does not answer is left out below
		return hello
	})
	return slices.DeleteFunc(hellos, func(h peer.Hello) bool {
		return h.Cluster != id.Cluster || h.Process == scout.Self().Process
	}), nil
}

// checkList fails if --join leads to another cluster and not to this directory's.
func (j *Joiner) checkList(answers []answer) error {
	id := j.who()
	var foreign error
	for _, a := range answers {
		// A younger cluster in the place of one of our nodes is a wiped founder's, which will stop when it hears from us.
		usurper := a.Cluster > id.Cluster && slices.Contains(slices.Collect(maps.Values(id.Peers)), a.PeerAddress)
		switch {
		case a.self || a.Cluster == "" || usurper:
		case a.Cluster == id.Cluster:
			return nil
		default:
			foreign = fmt.Errorf("%w: %s belongs to cluster %s, but --join %s is in cluster %q; use this node's own --data-dir, or an empty one",
				ErrForeign, j.config.Dir, id.Cluster, a.asked, a.Cluster)
		}
	}
	return foreign
}

// resume checks, before raft runs, that the copy of the metadata in the directory may be used.
func (j *Joiner) resume(ctx context.Context, port *port) error {
	for {
		err := j.tryToResume(ctx, port)
		later, ok := errors.AsType[notYet](err)
		if !ok {
			return err
		}
		if err := j.pause(ctx, string(later)); err != nil {
			return err
		}
	}
}

func (j *Joiner) tryToResume(ctx context.Context, port *port) error {
	state, id := j.log.State(), j.who()
	if self := state.Node(id.Node); self != nil && self.Removed {
		return removed(id.Node)
	}
	scout, stop := j.scout(port, j.log.Generation())
	defer stop()
	var addresses []string
	for _, node := range state.Members() {
		addresses = append(addresses, node.PeerAddress)
	}
	hellos, err := j.survey(ctx, scout, addresses)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err // the silence of the others means nothing
	}
	var others []peer.Hello
	var nodes []ids.Node
	starting := false
	for _, hello := range hellos {
		if hello.Node == id.Node {
			return inUse(id.Node, hello.Address)
		}
		if hello.Generation > j.log.Generation() {
			j.config.RecoverQuorum = false
			return j.yield(j.log.Member(), hello)
		}
		if hello.Generation == j.log.Generation() && hello.Node != ids.NoNode {
			scout.SawAddress(hello.Node, hello.Address)
			others, nodes = append(others, hello), append(nodes, hello.Node)
		}
		starting = starting || hello.Node == ids.NoNode
	}
	if _, err := j.checkWithOthers(ctx, scout, nodes, state); err != nil || !j.config.RecoverQuorum {
		return err
	}
	// The wait is bounded, because two nodes with the flag would wait for each other.
	if starting && time.Since(j.opened) < 3*surveyTimeout {
		return notYet("other nodes to finish starting, since they may have newer metadata")
	}
	j.config.RecoverQuorum = false
	return j.recover(ctx, scout, others)
}

// yield gives up this copy of the metadata for the rebuilt quorum that another node is in.
func (j *Joiner) yield(member ids.Member, to peer.Hello) error {
	return j.retire(member, errors.New("the metadata quorum was rebuilt with --recover-quorum"), func(id *identity) {
		id.Generation = max(id.Generation, to.Generation)
		if to.Node != ids.NoNode {
			id.Peers[to.Node] = to.Address
		}
	})
}

// enter has a member of the cluster admit this node, which has no copy of the
// metadata. It returns the incarnation if that registered this very run.
func (j *Joiner) enter(ctx context.Context, self metadata.Register, port *port) (ids.Incarnation, error) {
	if len(j.who().Peers) == 0 && len(j.config.Join) == 0 {
		return 0, fmt.Errorf("%s belongs to cluster %s but has no copy of its metadata; name a node that has with --join, or restore the directory from a backup",
			j.config.Dir, j.who().Cluster)
	}
	for {
		admitted, err := j.knock(ctx, self, port)
		if later, ok := errors.AsType[notYet](err); ok {
			if j.who().WasOnlyVoter {
				later += "; this node was the only voter, and its metadata has gone back in time, so restart another node with --recover-quorum"
			}
			if err = j.pause(ctx, string(later)); err == nil {
				continue
			}
		}
		if err != nil {
			return 0, err
		}
		return admitted.Incarnation, j.update(func(id *identity) { id.Node, id.WasOnlyVoter = admitted.Node, false })
	}
}

// notYet is a failure that may pass. It names what the node is waiting for.
type notYet string

func (e notYet) Error() string { return "waiting for " + string(e) }

func (j *Joiner) knock(ctx context.Context, self metadata.Register, port *port) (admission, error) {
	generation := max(j.who().Generation, j.log.Generation())
	scout, stop := j.scout(port, generation)
	defer stop()
	hellos, err := j.survey(ctx, scout, nil)
	if err != nil {
		return admission{}, err
	}
	var doors []ids.Node
	for _, hello := range hellos {
		if hello.Generation > generation {
			return admission{}, j.follow(hello)
		}
		if hello.Generation == generation && hello.Node != ids.NoNode {
			scout.SawAddress(hello.Node, hello.Address)
			doors = append(doors, hello.Node)
		}
	}
	if generation != j.log.Generation() {
		if err := j.log.Follow(generation); err != nil {
			return admission{}, err
		}
	}
	return apply(ctx, scout, doors, self)
}

// follow is yield for a member that has no metadata yet, and so nothing to set aside.
func (j *Joiner) follow(newer peer.Hello) error {
	if err := j.update(func(id *identity) { id.Generation = newer.Generation }); err != nil {
		return err
	}
	return notYet("the rebuilt metadata quorum")
}

// apply asks one node after another for admission.
func apply(ctx context.Context, transport *peer.Transport, doors []ids.Node, self metadata.Register) (admission, error) {
	waitingFor := "any other node of the cluster to answer on its peer port"
	for _, door := range doors {
		attempt, cancel := context.WithTimeout(ctx, admitTimeout+time.Second)
		admitted, err := admit.Call(attempt, transport, door, application{Register: self, Process: transport.Self().Process})
		cancel()
		switch {
		case err != nil:
			waitingFor = fmt.Sprintf("admission (%v)", err)
		case admitted.Refusal != nil:
			return admitted, admitted.Refusal
		default:
			return admitted, nil
		}
	}
	return admission{}, notYet(waitingFor)
}
