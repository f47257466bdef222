package membership

import (
	"context"
	"errors"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

// resume checks, before raft runs, that the copy of the metadata in the directory may be used.
// It rebuilds the quorum if the operator has asked for that. It may return a notYet.
func (j *Joiner) resume(ctx context.Context, port *port) error {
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
		return err // The silence of the others then means nothing.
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
			others = append(others, hello)
			nodes = append(nodes, hello.Node)
		}
		starting = starting || hello.Node == ids.NoNode
	}
	if _, err := j.checkWithOthers(ctx, scout, nodes, state); err != nil {
		return err
	}
	if !j.config.RecoverQuorum {
		return nil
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
