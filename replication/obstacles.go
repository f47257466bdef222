package replication

import (
	"context"
	"fmt"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/protocol"
)

const (
	// obstaclesEvery is how often the partitions that are led here are looked over.
	obstaclesEvery = 500 * time.Millisecond
	// maxObstructed is how many partitions a notice lists, since every heartbeat carries it.
	maxObstructed = 100
)

// nameObstacles keeps a notice up for each reason why a partition that is led here takes no write.
func nameObstacles(ctx context.Context, set *protocol.Set, notices *problem.Notices) {
	key := func(o protocol.Obstacle) string { return fmt.Sprint("obstacle ", o.Kind, " ", o.Node) }
	var posted map[protocol.Obstacle][]ids.Partition
	var rounds protocol.Rounds
	await.Every(ctx, obstaclesEvery, func() {
		if !rounds.Due(set.Lull()) && len(posted) == 0 {
			return
		}
		found := map[protocol.Obstacle][]ids.Partition{}
		for _, r := range set.All() {
			if o := r.Obstacle(); o.Kind != protocol.NoObstacle {
				found[o] = append(found[o], r.ID())
			}
		}
		for o := range posted {
			if found[o] == nil {
				notices.Withdraw(key(o))
			}
		}
		for o, partitions := range found {
			listed := partitions[:min(len(partitions), maxObstructed)]
			notice := problem.Notice{Cause: explain(o, set), Partitions: listed, Unhealthy: true}
			if len(partitions) > maxObstructed {
				notice.What += fmt.Sprintf("; this holds for %d partitions, of which some are listed", len(partitions))
			}
			notices.Post(key(o), notice)
		}
		posted = found
	})
}

func explain(o protocol.Obstacle, set *protocol.Set) problem.Cause {
	self := set.Process().Node
	dropped := "a follower is dropped after " + units.Duration(set.State().Settings.ReplicaLagTime) + " of lag"
	switch o.Kind {
	case protocol.HandoverHeld:
		return problem.Cause{
			Code:   api.HandoverStalled,
			What:   fmt.Sprintf("node %d holds writes for a handover to node %d, which the quorum has yet to commit", self, o.Node),
			Remedy: "check the disks and the network of the voters",
		}
	case protocol.BehindStore:
		return problem.Cause{
			Code:   api.StoreDown,
			What:   fmt.Sprintf("node %d takes no writes until it has squared its log with the shared store", self),
			Remedy: fmt.Sprintf("mend the store, or the credentials of node %d", self),
		}
	case protocol.DiskStalled:
		return problem.Cause{
			Code:   api.WritesBlocked,
			What:   fmt.Sprintf("writes wait for the disk of their leader, node %d, which does not finish them", self),
			Remedy: fmt.Sprintf("check that disk, or end node %d so that another replica leads", self),
		}
	case protocol.FollowerAbsent:
		return problem.Cause{
			Code:   api.WritesBlocked,
			What:   fmt.Sprintf("writes wait, since node %d has no replication link to their leader, node %d", o.Node, self),
			Remedy: fmt.Sprintf("check that node %d runs and can reach the peer address of node %d; %s", o.Node, self, dropped),
		}
	}
	return problem.Cause{
		Code:   api.WritesBlocked,
		What:   fmt.Sprintf("writes wait, since their leader, node %d, gets no confirmation from node %d", self, o.Node),
		Remedy: fmt.Sprintf("check the network between them, and the disk of node %d; %s", o.Node, dropped),
	}
}
