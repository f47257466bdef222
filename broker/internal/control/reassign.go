package control

import (
	"context"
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
	refusals := map[ids.Partition]error{}
	declare := func(moves ...cluster.Retarget) cluster.Command {
		order := cluster.Order{Kind: api.KindReassign, Node: ids.NoNode, Moves: moves}
		return cluster.Command{Declare: &cluster.Declare{Orders: []cluster.Order{order}, At: time.Now()}}
	}
	err := c.cfg.Metadata.Sync(ctx)
	state := c.cfg.Metadata.State()
	var moves []cluster.Retarget
	for _, id := range slices.SortedFunc(maps.Keys(wanted), ids.Partition.Compare) {
		move := cluster.Retarget{Partition: id, To: wanted[id]}
		if _, p := state.Partition(id); p != nil {
			move.Was = p.Target()
		}
		if refusal := state.Check(declare(move)); refusal != nil {
			refusals[id] = refusal
		} else {
			moves = append(moves, move)
		}
	}
	if err == nil && len(moves) > 0 {
		_, err = c.cfg.Metadata.Propose(ctx, declare(moves...))
	}
	for _, move := range moves {
		if err != nil {
			refusals[move.Partition] = err
		}
	}
	return refusals
}
