package protocol

import (
	"testing"
	"time"
)

func TestAStandstillInsideATickDoesNotCount(t *testing.T) {
	var clock time.Time
	standstill := time.Minute
	s := &Set{cfg: Config{Now: func() time.Time {
		read := clock
		clock, standstill = clock.Add(standstill), 0
		return read
	}}}
	s.Tick()
	s.Tick()
	if got := s.now(); got != stall {
		t.Errorf("%v have passed, want %v", got, stall)
	}
}
