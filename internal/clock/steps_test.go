package clock

import (
	"testing"
	"time"
)

func TestADowntimeThatWasMadeUpHidesNoEarlierStep(t *testing.T) {
	const week = 7 * 24 * time.Hour
	s := steps{{At: 1, Size: time.Hour}, {At: 2, Size: week, Downtime: true}, {At: 3, Size: -week}}
	if gained := s.withoutDowntime().gainedSince(0); gained != time.Hour {
		t.Errorf("the steps have added %v to a record's age; want 1h", gained)
	}
}

func TestAGapAfterStampsThatNobodyCheckedIsNoDowntime(t *testing.T) {
	last := time.Unix(1_800_000_000, 0)
	c := NewCore(last.Add(time.Hour), Memory{Last: last, Steady: last, Unheard: true})
	if gained := c.steps.withoutDowntime().gainedSince(0); gained != time.Hour {
		t.Errorf("the gap has added %v to a record's age; want 1h", gained)
	}
}
