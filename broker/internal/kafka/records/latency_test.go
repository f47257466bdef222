package records

import (
	"testing"
	"time"
)

func TestLatenciesAreForgotten(t *testing.T) {
	l, now := newLatencies(), time.Now()
	for i := range 200 {
		l.record(now, time.Duration(i+1)*time.Millisecond)
	}
	if got := l.p99(now.Add(latencyWindow)); got < 196*time.Millisecond || got > 200*time.Millisecond {
		t.Errorf("p99 is %v, want about 198ms", got)
	}
	if got := l.p99(now.Add(2 * latencyWindow)); got != 0 {
		t.Errorf("later, p99 is %v", got)
	}
}
