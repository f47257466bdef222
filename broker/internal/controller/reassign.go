package controller

import (
	"context"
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
		if isStale(err) {
			continue // Another job has just moved one of them.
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
	spec := metadata.JobSpec{Kind: metadata.KindReassign, Node: ids.NoNode, Moves: moves}
	return metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{spec}, At: time.Now()}}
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
		return moves, refusals // Each check copies a topic, so one for each move is a last resort.
	}
	var accepted []metadata.Retarget
	for _, move := range moves {
		if refusal := state.Check(reassignment(move)); refusal != nil {
			refusals[move.Partition] = refusal
		} else {
			accepted = append(accepted, move)
		}
	}
	return accepted, refusals
}
