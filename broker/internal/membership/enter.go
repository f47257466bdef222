package membership

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// enter has a member of the cluster admit this node, which has no copy of the
// metadata. It returns the incarnation if the admission has registered one.
func (j *Joiner) enter(ctx context.Context, self metadata.Register, port *port) (ids.Incarnation, error) {
	if !j.hasContacts() {
		return 0, fmt.Errorf("%s belongs to cluster %s but has no copy of its metadata; "+
			"name a node that has with --join, or restore the directory from a backup", j.config.Dir, j.who().Cluster)
	}
	var admitted admission
	err := j.retry(ctx, func() (err error) {
		admitted, err = j.knock(ctx, self, port)
		if later, ok := errors.AsType[notYet](err); ok && j.who().WasOnlyVoter {
			return later + "; this node was the only voter, and its metadata has gone back in time, " +
				"so restart another node with --recover-quorum"
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return admitted.Incarnation, j.update(func(id *identity) {
		id.Node = admitted.Node
		id.WasOnlyVoter = false
	})
}

// knock is one attempt of enter.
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
