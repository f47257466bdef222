package stop

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

// rescueDelay lets the other nodes say that they are stopping too, before any is sent a copy.
const rescueDelay = 500 * time.Millisecond

// Standing is how the followers stand in a partition that the node leads.
type Standing struct {
	Partition ids.Partition
	// Full are the followers that have no room to catch up.
	Full metadata.Nodes
	// Synced rises while any follower that is out of sync comes closer.
	Synced int64
}

// Step is what a handover calls for next. The zero value says that it is over.
type Step struct {
	// Wait is what the node waits for.
	Wait *Wait
	// Declare is a rescue to propose before the wait.
	Declare *metadata.Command
	// OverIfRefused says that the handover is over if that proposal fails, because the node has been fenced.
	OverIfRefused bool
	// AskRescue says that a rescue is under way. The node must ask the controller how it goes, and then View.Rescue decides.
	AskRescue bool
}

// Handover says what is yet to move, and can. It takes the time at which the announcement
// was committed, and the standing of each partition for which Leads is true.
func (v View) Handover(announced time.Time, led []Standing) Step {
	wait, stranded := v.waitForHeirs(led)
	if wait != nil {
		return Step{Wait: wait}
	}
	elapsed := v.Now.Sub(announced)
	if stranded && v.HasCompany() {
		if elapsed <= rescueDelay {
			return Step{Wait: &Wait{what: "the other nodes to say whether they stop too", remedy: "wait"}}
		}
		return v.seekRescue()
	}
	controls := v.Controller == v.Self.Node
	voterStays := slices.ContainsFunc(v.State.Nodes, func(n *metadata.Node) bool { return n.Serving() && v.State.Votes(n) })
	if controls && voterStays && elapsed <= QuorumWait {
		return Step{Wait: &Wait{what: "another voter to become the controller", remedy: "wait"}}
	}
	return Step{}
}

// waitForHeirs returns the wait for those partitions that another replica can come
// to lead, or nil if there are none. It also reports whether any partition has no such heir.
func (v View) waitForHeirs(led []Standing) (_ *Wait, stranded bool) {
	var awaited metadata.Nodes
	var wait Wait
	for _, standing := range led {
		heirs := v.heirs(standing)
		if len(heirs) == 0 {
			stranded = true
			continue
		}
		awaited = awaited.With(heirs...)
		wait.partitions = append(wait.partitions, standing.Partition)
		wait.progress.left++
		wait.progress.synced += standing.Synced
	}
	if len(awaited) == 0 {
		return nil, stranded
	}
	slices.Sort(awaited)
	wait.what = fmt.Sprintf("%s to catch up and take over its leaderships", problem.Nodes(awaited))
	wait.remedy = "see to the other problems of those nodes, if there are any"
	return &wait, stranded
}

// heirs are the replicas that could take a partition over. A copy that is being
// added counts once it is current. Until then the node waits for its job instead.
func (v View) heirs(standing Standing) metadata.Nodes {
	_, p := v.State.Partition(standing.Partition)
	serving := func(id ids.Node) bool { return v.State.Node(id).Serving() }
	return p.Settled().With(p.ISR...).Without(standing.Full...).That(serving)
}

// seekRescue has the partitions moved whose only current copy is here.
func (v View) seekRescue() Step {
	if job := v.State.JobFor(metadata.KindRescue, v.Self.Node); job != nil && job.Active() {
		return Step{AskRescue: true}
	}
	rescue := metadata.JobSpec{Kind: metadata.KindRescue, Node: v.Self.Node}
	return Step{
		Wait:          v.waitForJob(awaitedRescue, api.Job{}),
		Declare:       &metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{rescue}, At: v.Now}},
		OverIfRefused: !v.State.Node(v.Self.Node).Up,
	}
}
