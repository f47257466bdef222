package membership

import (
	"context"
	"fmt"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// choice is what an empty node makes of the answers. With no field set, it founds a cluster.
type choice struct {
	cluster    string
	waitingFor string
}

// choose is the founding rule: join a cluster that any address is in, and else
// found one only as the first address, when all the others say they are empty.
func choose(answers []answer, ownPeerAddress string) (choice, error) {
	var member *answer
	for i, a := range answers {
		switch {
		case a.self || a.Cluster == "":
		case member == nil:
			member = &answers[i]
		case member.Cluster != a.Cluster:
			return choice{}, fmt.Errorf("%w: --join names two clusters, %q at %s and %q at %s",
				ErrForeign, member.Cluster, member.asked, a.Cluster, a.asked)
		}
	}
	if member != nil {
		return choice{cluster: member.Cluster}, nil
	}
	for i, a := range answers {
		// Lists that differ can make two nodes first. One of them must yield.
		hasNoList := a.First == ""
		namesItself := a.First == a.asked || a.First == a.Address
		outranks := namesItself && a.PeerAddress < ownPeerAddress
		switch {
		case a.self:
		case a.err != nil:
			//nolint:nilerr // Silence is a reason to wait.
			return choice{waitingFor: fmt.Sprintf("an answer from %s (%v)", a.asked, a.err)}, nil
		case i == 0 || hasNoList || outranks:
			return choice{waitingFor: fmt.Sprintf("%s to found the cluster, as the first address of every node's --join", a.asked)}, nil
		}
	}
	return choice{}, nil
}

// foundOrFind binds an empty directory to a cluster, or returns a notYet.
func (j *Joiner) foundOrFind(ctx context.Context, self metadata.Register) error {
	answers := j.askList(ctx)
	chosen, err := choose(answers, j.config.PeerAddress)
	switch {
	case err != nil:
		return err
	case chosen.waitingFor != "":
		return notYet(chosen.waitingFor)
	case chosen.cluster == "":
		return j.found(self)
	}
	return j.update(func(id *identity) {
		id.Cluster = chosen.cluster
		for _, a := range answers {
			if a.Node != 0 && !a.self {
				id.Peers[a.Node] = a.PeerAddress
			}
		}
	})
}

func (j *Joiner) found(self metadata.Register) error {
	self.At = time.Now()
	// The time comes first, so that of two ids the lesser is the older cluster's.
	state := metadata.Found(fmt.Sprintf("%012x%012x", self.At.UnixMilli(), ids.Random[uint64]()>>16), self)
	if err := j.log.Found(state); err != nil {
		return err
	}
	j.logger.Info("founded a new cluster", "cluster", state.ID)
	return j.adopt(state, state.NodeOf(self.Member))
}
