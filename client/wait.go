package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
)

const (
	// pollInterval is about as fast as a person reads a progress display.
	pollInterval = 200 * time.Millisecond
	// learnInterval keeps the addresses fresh through a wait of hours, in which
	// every node that was known at its start may be replaced.
	learnInterval = 30 * time.Second
)

// WaitDrain returns nil once the node is safe to stop, ErrCancelled if its
// drain was cancelled or never declared, and ctx's error if that ends first,
// each with the latest job. It outlasts nodes that go away and gaps in the
// quorum, which progress sees as a no_quorum blocker. progress may be nil.
func (c *Client) WaitDrain(ctx context.Context, node int32, progress func(api.Job)) (api.Job, error) {
	return watch[api.Job]{
		read:     func() (api.Job, error) { return c.DrainStatus(ctx, node) },
		unknown:  jobUnknown,
		progress: progress,
		over: func(job api.Job) (bool, error) {
			noDrain := job.State == api.JobCancelled || job.State == api.JobNone
			if noDrain && !lacksQuorum(job.Blockers) {
				return true, failf(ErrCancelled, "node %d is not being drained", node)
			}
			return job.SafeToStop, nil
		},
	}.run(ctx, c, emptyJob(api.KindDrain, node))
}

// WaitRebalance returns nil once no rebalance is left to do, and is otherwise
// like WaitDrain.
func (c *Client) WaitRebalance(ctx context.Context, progress func(api.Job)) (api.Job, error) {
	return watch[api.Job]{
		read:     func() (api.Job, error) { return c.RebalanceStatus(ctx) },
		unknown:  jobUnknown,
		progress: progress,
		over: func(job api.Job) (bool, error) {
			if job.State == api.JobCancelled && !lacksQuorum(job.Blockers) {
				return true, failf(ErrCancelled, "the rebalance was cancelled")
			}
			nothingLeft := job.State == api.JobDone || job.State == api.JobNone
			return nothingLeft && !lacksQuorum(job.Blockers), nil
		},
	}.run(ctx, c, emptyJob(api.KindRebalance, -1))
}

// WaitMaintenance returns nil once the node is safe to restart, and is
// otherwise like WaitDrain.
func (c *Client) WaitMaintenance(ctx context.Context, node int32, progress func(api.Maintenance)) (api.Maintenance, error) {
	return watch[api.Maintenance]{
		read: func() (api.Maintenance, error) { return c.Maintenance(ctx, node) },
		unknown: func(m api.Maintenance, why []api.Problem) api.Maintenance {
			m.SafeToRestart = false
			m.Blockers = why
			return m
		},
		progress: progress,
		over: func(m api.Maintenance) (bool, error) {
			if !m.On && !lacksQuorum(m.Blockers) {
				return true, failf(ErrCancelled, "node %d is not in maintenance", node)
			}
			return m.SafeToRestart, nil
		},
	}.run(ctx, c, api.Maintenance{Node: node, Blockers: []api.Problem{}})
}

// WaitHealthy returns nil once the cluster is healthy with at least the given
// number of nodes up. It also waits for a cluster that has not started yet.
func (c *Client) WaitHealthy(ctx context.Context, nodes int, progress func(api.Status)) (api.Status, error) {
	return watch[api.Status]{
		read: func() (api.Status, error) { return c.Status(ctx) },
		unknown: func(s api.Status, why []api.Problem) api.Status {
			s.Healthy = false
			s.Controller = -1
			s.Problems = why
			return s
		},
		progress: progress,
		over: func(s api.Status) (bool, error) {
			up := 0
			for _, n := range s.Nodes {
				if n.Up {
					up++
				}
			}
			return s.Healthy && up >= nodes, nil
		},
	}.run(ctx, c, api.Status{Controller: -1, Problems: []api.Problem{}, Nodes: []api.Node{}, Jobs: []api.Job{}})
}

// watch polls one document until it says that the wait is over.
type watch[Doc any] struct {
	read func() (Doc, error)
	// unknown marks the last document as out of date.
	unknown  func(last Doc, why []api.Problem) Doc
	progress func(Doc)
	over     func(Doc) (bool, error)
}

func (w watch[Doc]) run(ctx context.Context, c *Client, last Doc) (Doc, error) {
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	var learned time.Time
	for {
		doc, err := w.read()
		switch {
		case err == nil:
			last = doc
		case errors.Is(err, ErrUnreachable), errors.Is(err, ErrUnavailable):
			last = w.unknown(last, []api.Problem{{
				Code: api.NoQuorum, Message: err.Error(), Partitions: []string{},
				Remedy: "start the nodes that are down; the wait goes on by itself",
			}})
		default:
			return last, err
		}
		over, verdict := w.over(last)
		if !over && err == nil && time.Since(learned) > learnInterval {
			if _, err := c.Status(ctx); err == nil {
				learned = time.Now()
			}
		}
		if w.progress != nil {
			w.progress(last)
		}
		if over {
			return last, verdict
		}
		select {
		case <-ctx.Done():
			return last, ctx.Err()
		case <-tick.C:
		}
	}
}

func jobUnknown(job api.Job, why []api.Problem) api.Job {
	job.SafeToStop = false
	job.Rate = 0
	job.ETASeconds = nil
	job.Blockers = why
	return job
}

func emptyJob(kind api.JobKind, node int32) api.Job {
	return api.Job{
		Kind: kind, Node: node, State: api.JobNone, Moves: []api.Move{}, Blockers: []api.Problem{},
		Receivers: []api.Receiver{}, Thin: []string{}, Clients: []api.Client{},
	}
}

// WaitReplicas returns nil once every partition of the topic has that many
// replicas, all of them current, and is otherwise like WaitDrain.
func (c *Client) WaitReplicas(ctx context.Context, topic string, replicas int, progress func(api.Job)) (api.Job, error) {
	// The job can be gone from one node a moment before another shows its result.
	const settle = 5 * time.Second
	lastSeen := time.Now()
	return watch[api.Job]{
		read: func() (api.Job, error) {
			job, err := c.reassignment(ctx, topic, replicas)
			if err != nil || job.State != api.JobNone {
				lastSeen = time.Now()
			}
			return job, err
		},
		unknown:  jobUnknown,
		progress: progress,
		over: func(job api.Job) (bool, error) {
			if time.Since(lastSeen) > settle {
				return true, failf(ErrCancelled, "%s does not have %d current replicas, and no job is making them",
					topicSubject(topic), replicas)
			}
			return job.State == api.JobDone, nil
		},
	}.run(ctx, c, emptyJob(api.KindReassign, -1))
}

func (c *Client) reassignment(ctx context.Context, topic string, replicas int) (api.Job, error) {
	job := emptyJob(api.KindReassign, -1)
	t, err := c.Topic(ctx, topic)
	if err != nil {
		return job, err
	}
	if !slices.ContainsFunc(t.Partitions, func(p Partition) bool { return len(p.Replicas) != replicas || len(p.InSync) != replicas }) {
		job.State = api.JobDone
		return job, nil
	}
	status, err := c.Status(ctx)
	if err == nil && status.Controller < 0 {
		err = failf(ErrUnavailable, "the cluster has no quorum")
	}
	if i := slices.IndexFunc(status.Jobs, func(j api.Job) bool { return j.Kind == api.KindReassign }); i >= 0 {
		job = status.Jobs[i]
	}
	return job, err
}
