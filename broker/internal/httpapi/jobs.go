package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/ebb/ebb/broker/internal/controller"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

const (
	askClients peer.Method[struct{}, []api.Client] = "clients"
	// clientsFor is how long a drain's status waits to hear who is connected to its node.
	clientsFor = 250 * time.Millisecond
)

// withClients adds the clients that are still connected to a node that is being drained.
func (s *server) withClients(ctx context.Context, job api.Job) api.Job {
	if n := s.Metadata.State().Node(ids.Node(job.Node)); n != nil && n.Up && n.Draining {
		ctx, cancel := context.WithTimeout(ctx, clientsFor)
		defer cancel()
		clients, _ := askClients.Call(ctx, s.Transport, n.ID, struct{}{}) // A node that does not answer serves nobody.
		job.Clients = append(job.Clients, clients...)
	}
	return job
}

func (s *server) job(kind metadata.JobKind) func(*http.Request) (api.Job, error) {
	return func(r *http.Request) (api.Job, error) {
		id, err := node(r)
		if err != nil {
			return api.Job{}, err
		}
		return s.describe(r.Context(), kind, id)
	}
}

func (s *server) describe(ctx context.Context, kind metadata.JobKind, id ids.Node) (api.Job, error) {
	job, err := s.Controller.Job(ctx, kind, id)
	if err == nil {
		job, err = s.identify(ctx, job)
	}
	return s.withClients(ctx, job), err
}

func (s *server) describeEach(ctx context.Context, kind metadata.JobKind, nodes metadata.Nodes) ([]api.Job, error) {
	var jobs []api.Job
	for _, id := range nodes {
		job, err := s.describe(ctx, kind, id)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

func (s *server) submit(ctx context.Context, request controller.Request) ([]api.Job, error) {
	submit := s.Controller.Submit
	if !s.Metadata.State().Level.Has(release.Expectations) {
		submit = s.submitAtLevel1
	}
	jobs, err := submit(ctx, request)
	if err == nil && jobs[0].State == api.JobRefused {
		err = errRefused
	}
	return jobs, err
}

func (s *server) submitOne(ctx context.Context, request controller.Request) (api.Job, error) {
	jobs, err := s.submit(ctx, request)
	if len(jobs) == 0 {
		return api.Job{}, err
	}
	return s.withClients(ctx, jobs[0]), err
}

func (s *server) start(kind metadata.JobKind) func(*http.Request) (api.Job, error) {
	return func(r *http.Request) (api.Job, error) {
		id, err := node(r)
		if err != nil {
			return api.Job{}, err
		}
		options, err := read[api.JobOptions](r)
		if err != nil {
			return api.Job{}, err
		}
		return s.submitOne(r.Context(), controller.Request{Kind: kind, Nodes: metadata.Nodes{id}.Without(ids.NoNode), Options: options})
	}
}

func (s *server) drainSeveral(r *http.Request) ([]api.Job, error) {
	body, err := read[api.DrainRequest](r)
	if err != nil {
		return nil, err
	}
	request := controller.Request{Kind: metadata.KindDrain, Nodes: metadata.NodesOf(body.Nodes), Options: body.JobOptions}
	switch {
	case body.Rack != "" && len(body.Nodes) > 0:
		err = metadata.Errorf(metadata.Invalid, "name nodes or a rack, not both")
	case body.Rack != "":
		request.Nodes, err = s.nodesOfRack(r.Context(), body.Rack, body.JobOptions)
	}
	if err != nil {
		return nil, err
	}
	return s.submit(r.Context(), request)
}

func (s *server) resize(r *http.Request) (api.Job, error) {
	body, err := read[api.ReplicationFactor](r)
	if err != nil {
		return api.Job{}, err
	}
	return s.submitOne(r.Context(), controller.Request{Kind: metadata.KindReassign, Topic: r.PathValue("name"), Factor: body.Replicas})
}

func (s *server) resizeSeveral(r *http.Request) (api.Job, error) {
	body, err := read[api.ResizeRequest](r)
	if err != nil {
		return api.Job{}, err
	}
	request := controller.Request{Kind: metadata.KindReassign, Factor: body.Replicas, Options: api.JobOptions{DryRun: body.DryRun}}
	switch len(body.Topics) {
	case 0:
		return api.Job{}, metadata.Errorf(metadata.Invalid, "name the topics to change")
	case 1:
		request.Topic = body.Topics[0]
	default:
		request.Topics = body.Topics
	}
	return s.submitOne(r.Context(), request)
}
