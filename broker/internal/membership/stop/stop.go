// Package stop decides how a node that was told to stop leaves its cluster, so that nothing is stranded.
// It has no goroutine, clock, socket or disk. membership.Stopper gives it a View, and does what it says.
//
// A node that has no company just ends. Any other goes through these stages:
//
//  1. If it is to be emptied, it waits for its drain: View.Drain.
//  2. It tells the cluster that it stops: View.Announcement.
//  3. It waits until others lead its partitions and the quorum: View.Handover. Where it holds the only
//     current copy, it has another made: View.Rescue.
//  4. It sends its clients to the new leaders.
//  5. It waits for the replicas that are catching up, where it is needed for min.insync.replicas: View.Relieved.
//     Until then it stays in the in-sync sets. If it has waited, or a leadership has come back, it looks at the handover again.
//  6. It has itself fenced: View.Farewell. Then it forwards for the clients that are left.
//
// Patience ends any wait that makes no progress.
package stop

import (
	"slices"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

const (
	// QuorumWait is how long a stopping node waits for a controller. It covers an election.
	QuorumWait = 2 * time.Second
	// Named is how many partitions a notice or a line of the log lists.
	Named = 20
)

// View is what a stopping node knows at one moment.
type View struct {
	Self  metadata.Process
	State *metadata.State
	// Controller is the node that this one takes for the quorum's leader.
	Controller ids.Node
	// Returning are those of MayReturn that seem to be starting.
	Returning metadata.Nodes
	Now       time.Time
}

// HasCompany reports whether any other node goes on serving.
func (v View) HasCompany() bool {
	return slices.ContainsFunc(v.State.Nodes, func(n *metadata.Node) bool { return n.ID != v.Self.Node && n.Serving() })
}

// Announcement is the command that has the controller move the node's leaderships away.
func (v View) Announcement() metadata.Command { return metadata.Command{Stop: &v.Self} }

// Farewell is the command that fences the node, with its last figures. It is nil if the others have stopped
// too, since staying in the in-sync sets lets the longest log win when all start again.
func (v View) Farewell(last metadata.Figures) *metadata.Command {
	if !v.HasCompany() {
		return nil
	}
	return &metadata.Command{Fence: &metadata.Fence{Nodes: []metadata.Fenced{{Process: v.Self, Last: last}}, At: v.Now}}
}

// Leads reports whether the node is the leader of a partition.
func (v View) Leads(id ids.Partition) bool {
	_, p := v.State.Partition(id)
	return p != nil && p.Leader == v.Self.Node
}

// Led names the partitions that the node leads.
func (v View) Led() []string {
	return v.partitionNames(func(p *metadata.Partition) bool { return p.Leader == v.Self.Node })
}

// LeftBehind names the partitions that the node still leads, and then those that have had no leader since its farewell.
func (v View) LeftBehind() []string {
	offline := v.partitionNames(func(p *metadata.Partition) bool { return p.Leader == ids.NoNode && p.Complete().Has(v.Self.Node) })
	return append(v.Led(), offline...)
}

func (v View) partitionNames(wanted func(*metadata.Partition) bool) []string {
	var names []string
	for t, p := range v.State.Partitions() {
		if wanted(p) {
			names = append(names, t.PartitionName(p.ID.Index))
		}
	}
	return names
}
