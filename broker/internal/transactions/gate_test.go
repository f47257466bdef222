package transactions

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/internal/await"
)

func TestAHoldWaitsForOrdersThatHaveBegunAndKeepsOthersBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gate
		stuck := g.approach()
		held := make(chan error, 1)
		go func() { held <- g.hold(t.Context(), "a", 0, time.Second) }()
		synctest.Wait()
		meanwhile := g.approach()
		if !await.IsClosed(meanwhile.admitted) {
			t.Fatal("an order that is stuck holds up another")
		}
		stuck.end(true)
		synctest.Wait()
		late := g.approach()
		if len(held) > 0 || await.IsClosed(late.admitted) {
			t.Fatal("the hold stands while an order is half carried out, or lets another begin")
		}
		meanwhile.end(true)
		if err := errors.Join(<-held, g.release("a")); err != nil || !await.IsClosed(late.admitted) {
			t.Fatalf("the release has not let the order go: %v", err)
		}
	})
}

// Such an order may be inherited from a coordinator that had begun it.
func TestAHoldWaitsForAnOrderThatAnotherKeepsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gate
		if err := g.hold(t.Context(), "a", 0, time.Hour); err != nil {
			t.Fatal(err)
		}
		g.approach()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := g.hold(ctx, "b", 0, time.Hour); err == nil {
			t.Error("the second hold stands")
		}
	})
}

func TestAHoldThatLapsesOrLosesAnOrderIsBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g gate
		if err := g.hold(t.Context(), "lapses", 0, time.Second); err != nil {
			t.Fatal(err)
		}
		order := g.approach()
		order.await(t.Context())
		if err := g.release("lapses"); !errors.Is(err, errHoldBroken) {
			t.Errorf("after a lapse: %v", err)
		}

		since := g.abandonedSoFar()
		order.end(false)
		if err := errors.Join(g.hold(t.Context(), "loses", since, time.Second), g.release("loses")); !errors.Is(err, errHoldBroken) {
			t.Errorf("after an order that was given up: %v", err)
		}
	})
}
