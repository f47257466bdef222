package metadata

import (
	"testing"
	"time"
)

// The texts are spelled out, since they are what earlier releases have stored.
func TestABlockageIsReadBackFromItsText(t *testing.T) {
	for text, b := range map[string]Blockage{
		"blocked: node 2 is down": {Blocked: true, Reason: "node 2 is down"},
		"blocked: unblocked":      {Blocked: true, Reason: "unblocked"},
		"blocked: ":               {Blocked: true},
		"unblocked":               {},
	} {
		if b.Text() != text {
			t.Errorf("%+v is written %q, want %q", b, b.Text(), text)
		}
		if back, ok := parseBlockage(text); !ok || back != b {
			t.Errorf("%q is read as %+v, %v", text, back, ok)
		}
	}
}

func TestSteeringDoesNotHideABlockage(t *testing.T) {
	j := &Job{Phase: Started}
	for _, want := range []Blockage{{Blocked: true, Reason: "node 2 is down"}, {}, {Blocked: true, Reason: "no space"}} {
		j.note(time.Time{}, want.Text())
		j.steer(Options{Paused: true, Rate: 1}, time.Time{})
		j.steer(Options{Within: time.Hour}, time.Time{})
		if got := j.Blockage(); got != want {
			t.Errorf("after %v the blockage is %+v, want %+v", j.Events, got, want)
		}
	}
}
