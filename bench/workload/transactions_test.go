package workload

import (
	"errors"
	"testing"

	"github.com/ebb/ebb/bench/checker"
)

func TestOnlyADisturbanceOrATimeoutExcusesAnError(t *testing.T) {
	type steps []func(*Transactions)
	disturb, calm := (*Transactions).Disturb, (*Transactions).Calm
	for name, c := range map[string]struct {
		before, during    steps
		timedOut, excused bool
	}{
		"never disturbed":         {},
		"calm again":              {before: steps{disturb, disturb, calm}, during: steps{calm}},
		"timed out":               {timedOut: true, excused: true},
		"begun under a fault":     {before: steps{disturb}, during: steps{calm}, excused: true},
		"under a fault all along": {before: steps{disturb}, excused: true},
		"a fault came and went":   {during: steps{disturb, calm}, excused: true},
	} {
		l := &Transactions{ledger: checker.NewLedger()}
		for _, step := range c.before {
			step(l)
		}
		began := l.period.Load()
		for _, step := range c.during {
			step(l)
		}
		l.failed(errors.New("refused"), began, c.timedOut)
		if err := l.Err(); (err == nil) != c.excused {
			t.Errorf("%s: the error is %v", name, err)
		}
	}
}
