// Package await waits: for time to pass, for a signal, and for conditions that can only be polled.
package await

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const interval = 20 * time.Millisecond

type hopeless struct{ error }

// Never marks an error after which there is no use in asking again.
func Never(err error) error { return hopeless{err} }

// Until calls check until it returns nil. If ctx ends first, the error tells
// what check last had against it.
func Until(ctx context.Context, check func() error) error {
	var last error
	for {
		began := time.Now()
		err := check()
		if final, ok := errors.AsType[hopeless](err); ok {
			return final.error
		}
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		// A costly check is made less often, lest it slow what it waits for.
		if err := Sleep(ctx, min(max(interval, 2*time.Since(began)), 10*interval)); err != nil {
			return fmt.Errorf("%w: %w", last, err)
		}
	}
}

// Sleep returns after d, or with the reason why ctx ended before that.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Pause is Sleep for a caller that needs no reason. It reports whether ctx goes on.
func Pause(ctx context.Context, d time.Duration) bool { return Sleep(ctx, d) == nil }

// Every calls do once in each period, until ctx ends.
func Every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}
