package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/ebb/ebb/client/api"
)

const (
	drainsPath    = "/v1/drains"
	rebalancePath = "/v1/rebalance"
	cancelPath    = "/v1/cancellations"
)

func rackPath(rack string) string { return drainsPath + "?rack=" + url.QueryEscape(rack) }

func drainPath(node int32) string { return fmt.Sprintf("/v1/drains/%d", node) }

// Drain starts to empty a node, changes the options of its drain or, with
// DryRun, plans one. It does not wait: see WaitDrain. A refusal returns
// ErrRefused together with the job, whose blockers say why.
func (c *Client) Drain(ctx context.Context, node int32, opts api.JobOptions) (api.Job, error) {
	return c.submitJob(ctx, "drain", request{http.MethodPut, drainPath(node), opts})
}

// DrainNodes is Drain for several nodes, which are checked together and
// emptied one after another.
func (c *Client) DrainNodes(ctx context.Context, nodes []int32, opts api.JobOptions) ([]api.Job, error) {
	return c.drainSeveral(ctx, api.DrainRequest{Nodes: nodes, JobOptions: opts})
}

// DrainRack is DrainNodes for every node that is in a rack now. With only
// Paused set, it pauses or resumes the drains that the rack has.
func (c *Client) DrainRack(ctx context.Context, rack string, opts api.JobOptions) ([]api.Job, error) {
	return c.drainSeveral(ctx, api.DrainRequest{Rack: rack, JobOptions: opts})
}

// RackDrainStatus is DrainStatus for each node of a rack.
func (c *Client) RackDrainStatus(ctx context.Context, rack string) ([]api.Job, error) {
	return callNewer[[]api.Job](ctx, c, request{method: http.MethodGet, path: rackPath(rack)})
}

// CancelRackDrain is CancelDrain for each node of a rack.
func (c *Client) CancelRackDrain(ctx context.Context, rack string) ([]api.Job, error) {
	return callNewer[[]api.Job](ctx, c, request{method: http.MethodDelete, path: rackPath(rack)})
}

func (c *Client) drainSeveral(ctx context.Context, r api.DrainRequest) ([]api.Job, error) {
	req := request{http.MethodPost, drainsPath, r}
	jobs, err := submitNewer(ctx, c, req, func(jobs []api.Job) bool { return slices.ContainsFunc(jobs, isRefused) })
	var blockers []api.Problem
	for _, job := range jobs {
		blockers = append(blockers, job.Blockers...)
	}
	return jobs, explain(err, "drain", blockers)
}

// DrainStatus reports a node's drain and whether it is safe to stop.
func (c *Client) DrainStatus(ctx context.Context, node int32) (api.Job, error) {
	return c.job(ctx, request{method: http.MethodGet, path: drainPath(node)})
}

// PauseDrain stops copying and keeps the partial copies.
func (c *Client) PauseDrain(ctx context.Context, node int32) (api.Job, error) {
	return c.Drain(ctx, node, api.JobOptions{Paused: new(true)})
}

// ResumeDrain ends a pause.
func (c *Client) ResumeDrain(ctx context.Context, node int32) (api.Job, error) {
	return c.Drain(ctx, node, api.JobOptions{Paused: new(false)})
}

// CancelDrain returns a node to service, also one that is drained. It succeeds
// when there is nothing to cancel.
func (c *Client) CancelDrain(ctx context.Context, node int32) (api.Job, error) {
	return c.job(ctx, request{method: http.MethodDelete, path: drainPath(node)})
}

// Expect names jobs as their status showed them, for JobOptions.Expect and CancelJobs. A call that is given
// them fails with ErrRefused if one has since been replaced, paused, resumed, cancelled or finished.
// That includes a call that was repeated because its first answer was lost.
func Expect(jobs ...api.Job) []api.Expectation {
	expected := make([]api.Expectation, len(jobs))
	for i, job := range jobs {
		expected[i] = api.Expectation{Node: job.Node, ID: job.ID, State: job.State}
	}
	return expected
}

// CancelJobs cancels drains or a rebalance: all that are named, or none if one is no longer as expected.
// Unlike CancelDrain, it does not return a node to service whose drain has finished meanwhile.
func (c *Client) CancelJobs(ctx context.Context, kind api.JobKind, expected []api.Expectation) ([]api.Job, error) {
	return callNewer[[]api.Job](ctx, c, request{http.MethodPost, cancelPath, api.CancelRequest{Kind: kind, Expect: expected}})
}

// Rebalance starts to even out replicas and leaderships, changes the options of
// the rebalance under way or, with DryRun, plans one, and sets the job's Outlook.
// It does not wait: see WaitRebalance. It is refused as Drain is.
func (c *Client) Rebalance(ctx context.Context, opts api.JobOptions) (api.Job, error) {
	return c.submitJob(ctx, "rebalance", request{http.MethodPut, rebalancePath, opts})
}

// RebalanceStatus reports the latest rebalance.
func (c *Client) RebalanceStatus(ctx context.Context) (api.Job, error) {
	return c.job(ctx, request{method: http.MethodGet, path: rebalancePath})
}

// PauseRebalance stops copying and keeps the partial copies.
func (c *Client) PauseRebalance(ctx context.Context) (api.Job, error) {
	return c.Rebalance(ctx, api.JobOptions{Paused: new(true)})
}

// ResumeRebalance ends a pause.
func (c *Client) ResumeRebalance(ctx context.Context) (api.Job, error) {
	return c.Rebalance(ctx, api.JobOptions{Paused: new(false)})
}

// CancelRebalance undoes the moves that are unfinished.
func (c *Client) CancelRebalance(ctx context.Context) (api.Job, error) {
	return c.job(ctx, request{method: http.MethodDelete, path: rebalancePath})
}

// SetReplicas starts to change how many replicas each partition of a topic
// has. It does not wait: see WaitReplicas.
func (c *Client) SetReplicas(ctx context.Context, topic string, replicas int) (api.Job, error) {
	path := "/v1/topics/" + url.PathEscape(topic) + "/replication-factor"
	return c.submitJob(ctx, "change of replicas", request{http.MethodPut, path, api.ReplicationFactor{Replicas: replicas}})
}

// job makes a call that reads or cancels a job.
func (c *Client) job(ctx context.Context, req request) (api.Job, error) {
	job, err := call[api.Job](ctx, c, req)
	if err == nil && lacksQuorum(job.Blockers) {
		c.nodes.moveOn()
	}
	return job, err
}

// submitJob makes a call that starts or steers a job. what names the job in a refusal.
func (c *Client) submitJob(ctx context.Context, what string, req request) (api.Job, error) {
	job, err := submitNewer(ctx, c, req, isRefused)
	if err == nil && lacksQuorum(job.Blockers) {
		c.nodes.moveOn()
	}
	return job, explain(err, what, job.Blockers)
}

func isRefused(job api.Job) bool { return job.State == api.JobRefused }

// explain puts the blockers of refused jobs into their error.
func explain(err error, what string, blockers []api.Problem) error {
	if errors.Is(err, ErrRefused) && len(blockers) > 0 {
		return refusal(what, blockers)
	}
	return err
}

func lacksQuorum(problems []api.Problem) bool {
	return slices.ContainsFunc(problems, func(p api.Problem) bool { return p.Code == api.NoQuorum })
}
