package membership

import (
	"testing"

	"github.com/ebb/ebb/internal/metadata"
)

func TestASurvivorRebuildsTheQuorumAndAllOthersRejoinIt(t *testing.T) {
	t.Parallel()
	a, b, survivor := trio(t)
	learner := newHost(t, a)
	start(learner)
	survivor.propose(metadata.Command{Configure: &metadata.Configure{Set: map[string]string{"repair-after": "never"}}})
	a.crash()
	b.crash()
	survivor.stop()
	survivor.config.RecoverQuorum = true
	start(survivor)

	learner.mustEnd(ErrRejoin)
	start(learner)
	start(a, b) // together they are most of the old voters
	for _, h := range []*host{a, b, learner} {
		state := h.Quorum.State()
		if state.Generation != 1 || len(state.Nodes) != 4 || state.Chosen["repair-after"] != "never" || h.setAside() != 1 {
			t.Errorf("node %d has %+v, and set %d logs aside", h.Node, state, h.setAside())
		}
	}

	// The flag, if it is left on, does no harm while the others are there.
	survivor.stop()
	start(survivor)
	if generation := survivor.Quorum.State().Generation; generation != 1 {
		t.Errorf("the quorum was rebuilt %d times", generation)
	}
}

func TestOldVotersThatRegroupYieldOnContact(t *testing.T) {
	t.Parallel()
	a, b, survivor := trio(t)
	a.stop()
	b.stop()
	survivor.stop()
	survivor.config.RecoverQuorum = true
	start(survivor)
	survivor.stop()

	start(a, b) // nothing can tell them
	start(survivor)
	a.mustEnd(ErrRejoin)
	b.mustEnd(ErrRejoin)
	start(a, b)
	awaitVoters(a, b, survivor)
}

func TestRecoveryNeedsMetadata(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	h.config.RecoverQuorum = true
	h.mustFail("holds no usable copy of the metadata")
}
