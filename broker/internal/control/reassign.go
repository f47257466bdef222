package control

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
)

// Reassign serves Kafka's AlterPartitionReassignments: it moves partitions to
// the replicas given, and undoes the move of those with nil. It returns the refusals.
func (c *Controller) Reassign(ctx context.Context, wanted map[ids.Partition][]ids.Node) map[ids.Partition]error {
	for {
		err := c.cfg.Metadata.Sync(ctx)
		moves, refusals := sift(c.cfg.Metadata.State(), wanted)
		if err == nil && len(moves) > 0 {
			_, err = c.cfg.Metadata.Propose(ctx, reassignment(moves...))
		}
		if refusal, ok := errors.AsType[*cluster.Error](err); ok && refusal.Kind == cluster.Stale {
			continue // another job has just moved one of them
		}
		for _, move := range moves {
			if err != nil {
				refusals[move.Partition] = err
			}
		}
		return refusals
	}
}

func reassignment(moves ...cluster.Retarget) cluster.Command {
	order := cluster.Order{Kind: api.KindReassign, Node: ids.NoNode, Moves: moves}
	return cluster.Command{Declare: &cluster.Declare{Orders: []cluster.Order{order}, At: time.Now()}}
}

// sift parts the moves that a state would accept from those that it would not.
func sift(state *cluster.State, wanted map[ids.Partition][]ids.Node) (moves []cluster.Retarget, refusals map[ids.Partition]error) {
	for _, id := range slices.SortedFunc(maps.Keys(wanted), ids.Partition.Compare) {
		move := cluster.Retarget{Partition: id, To: wanted[id]}
		if _, p := state.Partition(id); p != nil {
			move.Was = p.Target()
		}
		moves = append(moves, move)
	}
	refusals = map[ids.Partition]error{}
	if state.Check(reassignment(moves...)) == nil {
		return moves, refusals // each check copies a topic, so one for each move is a last resort
	}
	return slices.DeleteFunc(moves, func(move cluster.Retarget) bool {
		if refusal := state.Check(reassignment(move)); refusal != nil {
			refusals[move.Partition] = refusal
		}
		return refusals[move.Partition] != nil
	}), refusals
}
