package drain

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain/placement"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// This file is where the options of a job, as an operator gives them, become the options that the metadata stores.
// The client, the HTTP API and the controller carry api.JobOptions here whole.

// Specify returns the job specs for a request: one for each node of a drain, and one for any other kind of job.
// A job that exists keeps the options that are not given.
func (v View) Specify(kind metadata.JobKind, nodes metadata.Nodes, given api.JobOptions) ([]metadata.JobSpec, *metadata.Error) {
	subjects := metadata.Nodes{ids.NoNode}
	if kind == metadata.KindDrain {
		subjects = metadata.Nodes{}.With(nodes...)
	}
	if len(subjects) == 0 {
		return nil, metadata.Errorf(metadata.Invalid, "name the nodes to drain")
	}
	for _, n := range metadata.NodesOf(slices.Concat(given.Exclude, given.To)).With(nodes...) {
		if _, missing := v.State.Member(n); missing != nil {
			return nil, missing
		}
	}
	if len(given.To) > 0 && kind != metadata.KindDrain {
		return nil, metadata.Errorf(metadata.Invalid, "only a drain can be given its receivers; to keep a node from receiving, exclude it")
	}
	if both := metadata.NodesOf(given.To).Within(subjects); len(both) > 0 {
		return nil, metadata.Errorf(metadata.Invalid, "node %d cannot be drained and receive the replicas too", both[0])
	}
	var specs []metadata.JobSpec
	for _, n := range subjects {
		spec := metadata.JobSpec{Kind: kind, Node: n}
		if j := v.State.JobFor(kind, n); j != nil && j.Standing() {
			spec.Job = j.ID
			spec.Options = j.Options
		}
		if spec.Job == 0 && onlyPauses(given) {
			return nil, metadata.Errorf(metadata.NotFound, "there is no %s to pause or resume", kind)
		}
		if err := steer(&spec.Options, given, v.Now); err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

// NodesOfRack returns the nodes that a request for the drains of a rack is about. That is all of them,
// except that a pause passes over the nodes that have no drain.
func NodesOfRack(state *metadata.State, rack string, given api.JobOptions) (metadata.Nodes, *metadata.Error) {
	racks := map[string]metadata.Nodes{}
	for _, n := range state.Members() {
		if n.Rack != "" {
			racks[n.Rack] = append(racks[n.Rack], n.ID)
		}
	}
	nodes := racks[rack]
	switch {
	case len(racks) == 0:
		return nil, metadata.Errorf(metadata.NotFound, "there is no rack %.100q; no node was given one with `ebb serve --rack`", rack)
	case len(nodes) == 0:
		known := strings.Join(slices.Sorted(maps.Keys(racks)), ", ")
		return nil, metadata.Errorf(metadata.NotFound, "there is no rack %.100q; `ebb node list` shows these: %s", rack, known)
	case !onlyPauses(given):
		return nodes, nil
	}
	nodes = nodes.That(func(n ids.Node) bool { return state.Node(n).Draining })
	if len(nodes) == 0 {
		return nil, metadata.Errorf(metadata.NotFound, "there is no drain in rack %.100q to pause or resume", rack)
	}
	return nodes, nil
}

// onlyPauses reports whether a request only pauses or resumes. Such a request must not start a job.
func onlyPauses(given api.JobOptions) bool {
	setsPace := given.Rate != "" || given.Within != "" || given.MaxLatency != ""
	return given.Paused != nil && !setsPace && given.At.IsZero() && given.Exclude == nil && given.To == nil
}

// steer parses the options that are given, and puts them in place of those that a job has.
func steer(o *metadata.Options, given api.JobOptions, now time.Time) *metadata.Error {
	if err := steerPace(o, given); err != nil {
		return metadata.Errorf(metadata.Invalid, "%v", err)
	}
	if given.MaxLatency != "" {
		limit, err := units.ParseDuration(given.MaxLatency)
		if err != nil {
			return metadata.Errorf(metadata.Invalid, "%v", err)
		}
		o.MaxLatency = limit
	}
	if !given.At.IsZero() {
		if err := CheckStart(given.At, now); err != nil {
			return metadata.Errorf(metadata.Invalid, "%v", err)
		}
		o.At = given.At
	}
	if given.Exclude != nil {
		o.Exclude = metadata.NodesOf(given.Exclude)
	}
	if given.To != nil {
		o.To = metadata.Nodes(nil).With(metadata.NodesOf(given.To)...)
	}
	if given.Paused != nil {
		o.Paused = *given.Paused
	}
	if given.AcceptFewerRacks {
		o.AcceptFewerRacks = true
	}
	return nil
}

// steerPace sets a rate or a deadline. Each takes the other's place.
func steerPace(o *metadata.Options, given api.JobOptions) (err error) {
	switch {
	case given.Rate != "" && given.Within != "":
		return errors.New("give a rate or a time to finish within, not both")
	case given.Rate != "":
		o.Within = 0
		o.Rate, err = units.ParseRate(given.Rate)
	case given.Within != "":
		o.Rate = 0
		o.Within, err = ParseWithin(given.Within)
	}
	return err
}

// shareDeadline divides the time that several jobs are all to finish within among
// them, since they copy one after another. Each gets the time that its number of copies takes, and the rest goes by bytes.
func (v View) shareDeadline(specs []metadata.JobSpec, plans []api.Job) error {
	within := specs[0].Options.Within
	if v.haveShared(specs, within) {
		for i := range specs {
			j := v.State.Job(specs[i].Job)
			specs[i].Options.Rate = j.Rate
			specs[i].Options.Within = j.Within
		}
		return nil
	}
	var bytes int64
	var forCopies time.Duration
	for _, plan := range plans {
		bytes += plan.BytesTotal + placement.EmptyWeight
		forCopies += atRate(units.Unlimited).begin(len(plan.Moves))
	}
	// If the time is too short even for that, all fall short alike.
	granted := min(float64(within)/float64(max(forCopies, 1)), 1)
	for i := range specs {
		own := plans[i].BytesTotal + placement.EmptyWeight
		forOwnCopies := atRate(units.Unlimited).begin(len(plans[i].Moves))
		forBytes := float64(within) - granted*float64(forCopies)
		share := max(time.Duration(granted*float64(forOwnCopies)+forBytes*(float64(own)/float64(bytes))), 1)
		if i == len(specs)-1 {
			share = max(within, 1) // The shares must add up, for haveShared.
		}
		forCopies -= forOwnCopies
		specs[i].Options.Within = share
		within -= share
		bytes -= own
		// A deadline that has passed would lift the throttle, so it is refused.
		j := v.State.Job(specs[i].Job)
		if j != nil && j.Phase == metadata.Started && v.Now.Sub(j.Started) >= share {
			return metadata.Errorf(metadata.Invalid,
				"the time to finish within counts from the start, and the %s started %s ago; give a longer time, or a rate",
				j.Kind, units.Duration(v.Now.Sub(j.Started)))
		}
	}
	return nil
}

// haveShared reports whether the jobs all exist and have this much time between them. The request then only attaches to them.
func (v View) haveShared(specs []metadata.JobSpec, within time.Duration) bool {
	var had time.Duration
	for _, spec := range specs {
		if spec.Job == 0 {
			return false
		}
		had += v.State.Job(spec.Job).Within
	}
	return had == within
}
