package testbed

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// Client returns a client for the nodes that can answer now. The cluster closes it.
func (c *Cluster) Client() *client.Client { return c.clientFor(c.Addresses()) }

// Client returns a client that asks this node first. The cluster closes it.
func (n *Node) Client() *client.Client { return n.cluster.clientFor([]string{n.Address()}) }

func (c *Cluster) clientFor(addresses []string) *client.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := strings.Join(addresses, ",")
	if c.clients[key] == nil {
		made, err := client.New(client.Config{
			Brokers: addresses, ClientID: "ebb-bench", TLS: c.access.tls, User: c.access.user, Password: c.access.password,
		})
		if err != nil || len(addresses) == 0 {
			panic(fmt.Sprintf("the cluster's own addresses %q are not usable: %v", key, err))
		}
		c.clients[key] = made
	}
	return c.clients[key]
}

// WaitStatus waits until check has nothing against the cluster's status.
func (c *Cluster) WaitStatus(ctx context.Context, check func(api.Status) error) (api.Status, error) {
	var status api.Status
	err := await.Until(ctx, func() (err error) {
		status, err = c.Client().Status(ctx)
		if err != nil {
			return err
		}
		return check(status)
	})
	return status, err
}

// WaitHealthy waits until the cluster is healthy, sees every running node as
// up, and has filled the seats of its quorum, so that it can bear a fault.
func (c *Cluster) WaitHealthy(ctx context.Context) error {
	_, err := c.WaitStatus(ctx, func(status api.Status) error {
		var up, staying, voters int
		for _, n := range status.Nodes {
			if n.Up {
				up++
			}
			if n.State == api.NodeActive || n.State == api.NodeMaintenance {
				staying++
			}
			if n.Voter {
				voters++
			}
		}
		if running := len(c.Processes()); !status.Healthy || up < running || staying >= 3 && voters < 3 {
			return fmt.Errorf("the cluster is not healthy: %d of %d nodes are up, %d vote, problems %+v", up, running, voters, status.Problems)
		}
		return nil
	})
	return err
}

// Controller waits until a running node is the controller, and returns it.
func (c *Cluster) Controller(ctx context.Context) (*Node, error) {
	status, err := c.WaitStatus(ctx, func(status api.Status) error {
		if id := status.Controller; id < 1 || int(id) > len(c.Nodes()) || !c.Node(id).Running() {
			return errors.New("there is no controller")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c.Node(status.Controller), nil
}

// WaitJob waits until check has nothing against the node's drain.
func (n *Node) WaitJob(ctx context.Context, check func(api.Job) error) (api.Job, error) {
	var job api.Job
	err := await.Until(ctx, func() (err error) {
		job, err = n.cluster.Client().DrainStatus(ctx, n.ID)
		if err != nil {
			return err
		}
		if err := check(job); err != nil {
			return fmt.Errorf("the drain of node %d is %s with %d bytes left and blockers %+v: %w", n.ID, job.State, job.BytesLeft, job.Blockers, err)
		}
		return nil
	})
	return job, err
}

// Drain empties the node, and waits until it is safe to stop.
func (n *Node) Drain(ctx context.Context, options api.JobOptions) (api.Job, error) {
	if job, err := n.cluster.Client().Drain(ctx, n.ID, options); err != nil {
		return job, fmt.Errorf("draining node %d: %w", n.ID, err)
	}
	return n.WaitSafe(ctx)
}

// WaitSafe waits until the node is safe to stop.
func (n *Node) WaitSafe(ctx context.Context) (api.Job, error) {
	return n.WaitJob(ctx, func(job api.Job) error {
		if !job.SafeToStop {
			return errors.New("not safe to stop")
		}
		return nil
	})
}
