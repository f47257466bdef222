package await

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

type recorder struct{ failure string }

func (*recorder) Helper() {}

func (r *recorder) Fatalf(format string, args ...any) { r.failure = fmt.Sprintf(format, args...) }

func TestEventuallyFailsOnlyIfTheConditionNeverHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var late, never recorder
		due := time.Now().Add(patience - time.Second)
		Eventually(&late, "the time", func() bool { return time.Now().After(due) })
		Eventually(&never, "a miracle", func() bool { return false })
		if late.failure != "" || never.failure != "gave up waiting: a miracle" {
			t.Errorf("the failures are %q and %q", late.failure, never.failure)
		}
	})
}

func TestSleepEndsWithTheCauseOfItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("stopping")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, cause)
		defer cancel()
		if !Pause(ctx, time.Second) {
			t.Error("a short pause was cut off")
		}
		if err := Sleep(ctx, time.Hour); !errors.Is(err, cause) {
			t.Errorf("a long sleep ends with %v", err)
		}
	})
}
