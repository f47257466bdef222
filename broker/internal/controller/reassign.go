package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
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
		if refusal, ok := errors.AsType[*metadata.Error](err); ok && refusal.Kind == metadata.Stale {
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

func reassignment(moves ...metadata.Retarget) metadata.Command {
	order := metadata.JobSpec{Kind: metadata.KindReassign, Node: ids.NoNode, Moves: moves}
	return metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{order}, At: time.Now()}}
}

// sift parts the moves that a state would accept from those that it would not.
func sift(state *metadata.State, wanted map[ids.Partition][]ids.Node) (moves []metadata.Retarget, refusals map[ids.Partition]error) {
	for _, id := range slices.SortedFunc(maps.Keys(wanted), ids.Partition.Compare) {
		move := metadata.Retarget{Partition: id, To: wanted[id]}
		if _, p := state.Partition(id); p != nil {
			move.Was = p.Target()
		}
		moves = append(moves, move)
	}
	refusals = map[ids.Partition]error{}
	if state.Check(reassignment(moves...)) == nil {
		return moves, refusals // each check copies a topic, so one for each move is a last resort
	}
	return slices.DeleteFunc(moves, func(move metadata.Retarget) bool {
		if refusal := state.Check(reassignment(move)); refusal != nil {
			refusals[move.Partition] = refusal
		}
		return refusals[move.Partition] != nil
	}), refusals
}
