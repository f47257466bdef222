package controller

import (
	"cmp"
	"context"

	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/release"
)

type placeQuestion struct {
	Wanted []drain.Wanted `json:"wanted"`
	DryRun bool           `json:"dry_run,omitempty"`
}

const askPlace peer.Method[placeQuestion, answer[[]drain.Placed]] = "place"

// Place has the controller choose the replicas for the commands that make partitions and
// assign none, and writes them into those commands. It returns an error or nil for each command.
func (c *Controller) Place(ctx context.Context, commands []metadata.Command, dryRun bool) []error {
	errs := make([]error, len(commands))
	state := c.cfg.Metadata.State()
	question := placeQuestion{DryRun: dryRun}
	var asked []int
	for i, command := range commands {
		if wanted, ok := Wants(state, command); ok {
			question.Wanted = append(question.Wanted, wanted)
			asked = append(asked, i)
		}
	}
	if len(asked) == 0 {
		return errs
	}
	placed, err := ask(ctx, c, askPlace, question)
	for at, i := range asked {
		switch {
		case err != nil:
			errs[i] = err
		case placed[at].Refusal != nil:
			errs[i] = placed[at].Refusal
		case commands[i].CreateTopic != nil:
			commands[i].CreateTopic.Placed = placed[at].Replicas
		default:
			commands[i].GrowTopic.Placed = placed[at].Replicas
		}
	}
	return errs
}

// Wants returns the partitions that a command needs a place for, if it needs any and the cluster's level lets it bring one.
func Wants(state *metadata.State, command metadata.Command) (drain.Wanted, bool) {
	create, grow := command.CreateTopic, command.GrowTopic
	switch {
	case !state.Level.Has(release.Placement):
	case create != nil && state.Reserved(create.Name):
		return drain.Wanted{Topic: create.Name, Total: metadata.InternalPartitions}, true
	case create != nil && len(create.Assignment) == 0:
		return drain.Wanted{Topic: create.Name, Total: cmp.Or(int(create.Partitions), state.Settings.Partitions), Factor: create.Factor}, true
	case grow != nil && len(grow.Assignment) == 0 && state.TopicByID(grow.ID) != nil:
		return drain.Wanted{Topic: state.TopicByID(grow.ID).Name, Total: int(grow.Total)}, true
	}
	return drain.Wanted{}, false
}

// place answers Place on the controller. It takes the lock. It does not wait for a step, which a new controller takes only after warmUp.
func (c *Controller) place(ctx context.Context, q placeQuestion) ([]drain.Placed, error) {
	if err := c.cfg.Metadata.Sync(ctx); err != nil {
		return nil, err
	}
	c.lock()
	defer c.mu.Unlock()
	return c.newcomers.Place(c.local(), q.Wanted, q.DryRun), nil
}
