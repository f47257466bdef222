package quorum

import (
	"testing"

	"github.com/ebb/ebb/internal/ids"
)

func TestARaiseStopsANodeOfLevel1(t *testing.T) {
	for _, proposer := range []ids.Member{1, 2} {
		w, raise := upgraded(t)
		w.propose(3, count())
		w.must(proposer, raise)
		if stoppers := w.stoppers(); stoppers != 1 || w.at(3).State().Level != 2 {
			t.Errorf("proposed by member %d: %d entries stop it, and the level is %d", proposer, stoppers, w.at(3).State().Level)
		}
	}
}
