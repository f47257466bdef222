package membership

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
)

const (
	// retryPause is short, because the nodes of a new cluster start within moments of each other.
	retryPause = 100 * time.Millisecond
	// remindEvery is how often an unchanged reason to wait is logged again.
	remindEvery = 10 * time.Second
)

// notYet is a failure that may pass. It names what the node is waiting for.
type notYet string

func (e notYet) Error() string { return "waiting for " + string(e) }

// retry makes attempts until one ends in anything but a notYet, or ctx ends.
func (j *Joiner) retry(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		later, mayPass := errors.AsType[notYet](err)
		if !mayPass {
			return err
		}
		if err := j.pause(ctx, string(later)); err != nil {
			return err
		}
	}
}

// pause logs what the node is waiting for, and lets a moment pass.
func (j *Joiner) pause(ctx context.Context, waitingFor string) error {
	since := time.Since(j.waitLogged)
	isNews := waitingFor != j.waitingFor && since > time.Second
	if isNews || since > remindEvery {
		j.logger.Info("waiting to join the cluster", "for", waitingFor)
		j.waitingFor = waitingFor
		j.waitLogged = time.Now()
	}
	if err := await.Sleep(ctx, retryPause); err != nil {
		return fmt.Errorf("still waiting for %s: %w", waitingFor, err)
	}
	return nil
}

// inParallel asks many at once, so that those that are silent cost one timeout together.
func inParallel[In, Out any](ctx context.Context, timeout time.Duration, inputs []In, ask func(context.Context, In) Out) []Out {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	outputs := make([]Out, len(inputs))
	var asking sync.WaitGroup
	for i, input := range inputs {
		asking.Go(func() { outputs[i] = ask(ctx, input) })
	}
	asking.Wait()
	return outputs
}
