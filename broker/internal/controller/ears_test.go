package controller

import (
	"testing"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func TestHeartbeatsDoNotWaitForAStep(t *testing.T) {
	c := &Controller{ears: ears{index: map[ids.Node]uint64{}}}
	c.lock()
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		c.hear(heartbeat.Report{Process: metadata.Process{Node: 2, Incarnation: 1}, Index: 7})
	}()
	select {
	case <-heard:
	case <-time.After(30 * time.Second):
		t.Fatal("a heartbeat waits for the lock")
	}
	stepEnded := time.Now()
	c.mu.Unlock()

	c.lock()
	defer c.mu.Unlock()
	if h := c.board.Node(2); h.Index != 7 || h.At.After(stepEnded) {
		t.Fatalf("the next step sees index %d, heard at %v", h.Index, h.At)
	}
}

func TestASlowStepLeavesTheLockFreeForAsLong(t *testing.T) {
	for _, held := range []time.Duration{100 * time.Millisecond, 3 * time.Second} {
		if rest := respite(held) + busyPeriod; rest < held {
			t.Errorf("a step of %v is followed by a rest of %v", held, rest)
		}
	}
}

func TestAControllerWithSlowStepsStillFences(t *testing.T) {
	r := newRig(t, "", "", "")
	r.silent, r.seat.Listened = metadata.Nodes{3}, true
	for range 10 {
		r.now = r.now.Add(3 * time.Second)
		r.pass(calmPeriod)
	}
	r.expectDown(3)
}
