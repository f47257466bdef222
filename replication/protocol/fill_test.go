package protocol

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/logstate"
	"github.com/ebb/ebb/internal/release"
)

func TestOnePullBringsAStreamThatStopsWhereItWasTold(t *testing.T) {
	for level, want := range map[release.Level]ids.Offset{1: 1, 2: 4} {
		s := newStage(t)
		s.state.Level = level
		s.write(1, 6)
		s.move(1, 2, 4)
		s.settle()
		pull, _ := s.replica(4).Pull(2*int64(len(oneRecord())), 0)
		for goesOn := true; goesOn; {
			answer, err := s.replica(1).Serve(pull)
			s.wantErr(err, nil)
			_, err = s.replica(4).Fill(1, pull, answer)
			s.wantErr(err, nil)
			pull, goesOn = pull.After(&answer), answer.More
		}
		if got := s.log(4).bounds.End; got != want {
			t.Errorf("at level %d one pull brings %d records, not %d", level, got, want)
		}
	}
}

func TestAPacedCopyTakesATableWholeOnlyWithinItsGrain(t *testing.T) {
	const backlog = 50 << 20
	for name, c := range map[string]struct {
		pull Message
		want logstate.Portion
	}{
		"level 1":      {Message{Left: backlog - 100}, logstate.Portion{Bytes: 100}},
		"nearly there": {Message{Left: backlog - 100, Grain: 5000}, logstate.Portion{Bytes: 100, Table: 5000}},
		"far behind":   {Message{Left: backlog - 2<<20, Grain: 5000}, logstate.Portion{Bytes: chunkBytes, Table: 2 << 20}},
		"to the end":   {Message{Grain: 1}, logstate.Portion{Bytes: chunkBytes, Table: maxTable}},
	} {
		if got := c.pull.portion(backlog); got != c.want {
			t.Errorf("%s: %+v, not %+v", name, got, c.want)
		}
	}
}
