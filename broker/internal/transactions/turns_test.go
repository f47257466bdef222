package transactions

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/internal/ids"
)

func TestCallsToASlowNodeWaitAndThoseToAnotherDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ts turns
		take := func(node ids.Node, want error) (end func()) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			end, err := ts.take(ctx, node)
			if !errors.Is(err, want) {
				t.Fatalf("a call to node %d gets %v, want %v", node, err, want)
			}
			return end
		}
		var end func()
		for range maxCalls {
			end = take(1, nil)
		}
		take(1, context.DeadlineExceeded)
		take(2, nil)
		end()
		take(1, nil)
	})
}
