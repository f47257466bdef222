package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

const (
	// stopPoll is how often a stopping node looks at what it waits for.
	stopPoll = 20 * time.Millisecond
	// quorumWait is how long it waits for a controller. It covers an election.
	quorumWait = 2 * time.Second
	// rescueDelay lets the other nodes say that they are stopping too, before any is sent a copy.
	rescueDelay = 500 * time.Millisecond
	// linger is how long it goes on telling clients where their partitions have
	// gone, since a closed socket carries no hint.
	linger = 300 * time.Millisecond
	// named is how many partitions the log lists.
	named = 20
)

// stop does all that Node.Stop does before it closes the node.
func (n *incarnation) stop(ctx context.Context) error {
	if n.life.Err() != nil {
		return nil
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.life, cancel)()
	n.log.Info("stopping")
	err := n.leave(waiting)
	behind := append(n.led(), n.leftOffline()...)
	switch {
	case ctx.Err() != nil:
		n.log.Warn("stopping before all has moved", "still_leading", len(behind), "partitions", behind[:min(len(behind), named)], "replicas_left", len(n.replicas.Load().Sizes()))
		err = fmt.Errorf("the stop was cut short with %d partitions still led here: %w", len(behind), context.Cause(ctx))
	case len(behind) > 0:
		n.log.Info("nobody can take over; these partitions wait for a replica to return", "count", len(behind), "partitions", behind[:min(len(behind), named)], "quorum", err == nil)
		err = nil
	default:
		n.log.Info("all has been handed over")
		err = nil
	}
	quiet, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	n.kafka.Quiesce(quiet)
	return err
}

// leftOffline names the partitions that have no leader since this node has taken its leave.
func (n *incarnation) leftOffline() []string {
	var names []string
	for t, p := range n.member.Quorum.State().Partitions() {
		if p.Leader == ids.NoNode && p.Complete().Has(n.process.Node) {
			names = append(names, t.PartitionName(p.ID.Index))
		}
	}
	return names
}

func (n *incarnation) led() []string {
	var names []string
	for t, p := range n.member.Quorum.State().Partitions() {
		if p.Leader == n.process.Node {
			names = append(names, t.PartitionName(p.ID.Index))
		}
	}
	return names
}

// leave returns an error if there is no quorum, or ctx has ended.
func (n *incarnation) leave(ctx context.Context) error {
	if !n.hasCompany() {
		return nil
	}
	if n.cfg.DrainOnStop {
		if err := n.empty(ctx); err != nil {
			return err
		}
	}
	if err := n.propose(ctx, metadata.Command{Stop: &n.process}); err != nil {
		return err
	}
	began, led := time.Now(), len(n.led()) > 0
	if err := n.await(ctx, stopPoll, func() *pending { return n.notHandedOver(ctx, began) }); err != nil {
		return err
	}
	if !n.hasCompany() {
		return nil // staying in the in-sync sets lets the longest log win when all start again
	}
	usage := n.storage.Usage()
	last := metadata.Figures{Bytes: usage.Bytes, Free: usage.Free, Capacity: usage.Capacity}
	err := n.propose(ctx, metadata.Command{Fence: &metadata.Fence{Nodes: []metadata.Fenced{{Process: n.process, Last: last}}, At: time.Now()}})
	if led && len(n.kafka.Clients()) > 0 {
		await.Pause(ctx, linger)
	}
	return err
}

// hasCompany reports whether any other node goes on serving.
func (n *incarnation) hasCompany() bool {
	return slices.ContainsFunc(n.member.Quorum.State().Nodes, func(o *metadata.Node) bool { return o.ID != n.process.Node && o.Serving() })
}

func (n *incarnation) propose(ctx context.Context, command metadata.Command) error {
	ctx, cancel := context.WithTimeout(ctx, quorumWait)
	defer cancel()
	_, err := n.member.Quorum.Propose(ctx, command)
	return err
}

// hopeless reports whether a job waits for a receiver, or a sound copy, that there is not.
func hopeless(job api.Job) bool {
	return job.State == api.JobRefused || job.State == api.JobBlocked && !slices.ContainsFunc(job.Blockers, func(p api.Problem) bool {
		return !slices.Contains([]api.ProblemCode{api.NoReceiver, api.NoSpace, api.Rack, api.NoQuorum, api.DataLost}, p.Code)
	})
}

// empty drains the node. If that cannot be done, a handover still follows.
func (n *incarnation) empty(ctx context.Context) error {
	jobs, err := n.controller.Submit(ctx, controller.Request{Kind: metadata.KindDrain, Nodes: metadata.Nodes{n.process.Node}, OnStop: true})
	if err != nil {
		return err
	}
	job := jobs[0]
	err = n.await(ctx, 10*stopPoll, func() *pending {
		if job.State != api.JobRefused {
			job, _ = n.controller.Job(ctx, metadata.KindDrain, n.process.Node) // an error leaves it neither safe nor hopeless
		}
		over := slices.Contains([]api.JobState{api.JobDone, api.JobCancelled, api.JobPaused, api.JobScheduled}, job.State)
		if over || hopeless(job) || !n.hasCompany() {
			return nil
		}
		return n.pendingJob("its drain", job)
	})
	for _, blocker := range job.Blockers {
		n.log.Warn("the node is not emptied", "reason", blocker.Message, "remedy", blocker.Remedy)
	}
	return err
}

// notHandedOver returns what is yet to move and can, and asks for a rescue where that takes a copy.
func (n *incarnation) notHandedOver(ctx context.Context, began time.Time) *pending {
	state, self := n.member.Quorum.State(), n.process.Node
	var awaited metadata.Nodes
	var wait pending
	stranded := false
	for r := range n.replicas.Load().All() {
		_, p := state.Partition(r.ID())
		if p == nil || p.Leader != self {
			continue
		}
		standing := r.Heirs()
		// A copy that is being added counts once it is current. Until then it is its job that is waited for.
		heirs := p.Settled().With(p.ISR...).Without(standing.Full...).That(func(id ids.Node) bool { return state.Node(id).Serving() })
		if len(heirs) == 0 {
			stranded = true
			continue
		}
		awaited = awaited.With(heirs...)
		wait.partitions = append(wait.partitions, p.ID)
		wait.progress.synced += standing.Synced
	}
	if len(awaited) > 0 {
		slices.Sort(awaited)
		wait.progress.left = int64(len(wait.partitions))
		wait.what = fmt.Sprintf("%s to catch up and take over its leaderships", problem.Nodes(awaited))
		wait.remedy = "see to the other problems of those nodes, if there are any"
		return &wait
	}
	if stranded && n.hasCompany() {
		if time.Since(began) <= rescueDelay {
			return &pending{what: "the other nodes to say whether they stop too", remedy: "wait"}
		}
		return n.rescue(ctx, state)
	}
	heir := slices.ContainsFunc(state.Nodes, func(o *metadata.Node) bool { return o.Serving() && state.Votes(o) })
	if n.member.Quorum.Leader() == self && heir && time.Since(began) <= quorumWait {
		return &pending{what: "another voter to become the controller", remedy: "wait"}
	}
	return nil
}

// rescue has the partitions moved whose only current copy is here. It returns nil if they cannot be.
func (n *incarnation) rescue(ctx context.Context, state *metadata.State) *pending {
	const what = "a copy of the partitions whose only current copy it holds"
	if j := state.JobFor(metadata.KindRescue, n.process.Node); j == nil || !j.Active() {
		n.log.Info("moving away the partitions whose only current copy is here")
		order := metadata.JobSpec{Kind: metadata.KindRescue, Node: n.process.Node}
		err := n.propose(ctx, metadata.Command{Declare: &metadata.Declare{Jobs: []metadata.JobSpec{order}, At: time.Now()}})
		if err != nil && !state.Node(n.process.Node).Up {
			return nil
		}
		return n.pendingJob(what, api.Job{})
	}
	job, _ := n.controller.Job(ctx, metadata.KindRescue, n.process.Node) // an error leaves it not hopeless
	// Releases may wait for replicas that are down, but by then another copy leads.
	job.Blockers = slices.DeleteFunc(job.Blockers, func(p api.Problem) bool { return p.Code == api.ReplicaDown })
	if len(job.Blockers) > 0 && hopeless(job) {
		n.log.Warn("no copy can be made", "reason", job.Blockers[0].Message, "remedy", job.Blockers[0].Remedy)
		return nil
	}
	return n.pendingJob(what, job)
}
