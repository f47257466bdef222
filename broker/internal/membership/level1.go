package membership

import (
	"context"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// turnAwayLevel1 has a node of level 1 exit with a clear message if its directory does not say that the cluster has
// outgrown it: it is new, or was down during the finish. Such a node exits only if its admission is refused, and
// it asks for admission only where it seems to be known as another member.
func (m *Membership) turnAwayLevel1() {
	lookUp.ForOutgrown().Handle(m.Transport, func(_ context.Context, node ids.Node) (*metadata.Node, error) {
		return &metadata.Node{ID: node}, nil
	})
	admit.ForOutgrown().Handle(m.Transport, func(_ context.Context, a application) (admission, error) {
		return admission{Refusal: metadata.Unsupported(m.Transport.Self().Level, a.Register.Release)}, nil
	})
}

// keepsNoMarks reports whether askMarks has failed because a node of level 1 answered, which is no silence.
func keepsNoMarks(failure error) bool { return peer.NotServed(failure) }

// barLevel1 keeps the release of level 1 out of the directory while logs are in doubt.
// It knows nothing of doubts, and would delete or cut what may be the only copy.
func (j *Joiner) barLevel1(doubts bool) error {
	return j.update(func(id *identity) {
		if id.level() != 1 || j.config.Release.MaxLevel == 1 {
			return
		}
		id.Barred = doubts
		id.Format = 1
		if doubts {
			id.Format = 2
		}
	})
}
