package membership

import (
	"context"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

func TestNodesThatReturnAtEachOthersAddressesFindEachOther(t *testing.T) {
	t.Parallel()
	a, b, c := trio(t)
	for _, h := range []*host{a, b, c} {
		h.crash()
		h.joins()
	}
	a.peer, b.peer, c.peer = b.peer, c.peer, a.peer
	start(a, b, c)
}

func TestTwoVotersThatHaveMovedFindEachOtherThroughALearner(t *testing.T) {
	t.Parallel()
	a, b, c := trio(t)
	learner := newHost(t, a)
	start(learner)
	for _, h := range []*host{a, b} {
		await.Eventually(t, "the learner to be known", func() bool { return h.joiner.who().Peers[learner.Node] != "" })
	}
	for _, h := range []*host{a, b, c} {
		h.crash()
		h.joins()
		h.move()
	}
	start(a, b)
}

func TestANodeWithTheWrongSecretSaysSoAndSuggestsNoRecovery(t *testing.T) {
	t.Parallel()
	a, b, c := newHost(t), newHost(t), newHost(t)
	for _, h := range []*host{a, b, c} {
		h.joins(a, b, c)
		h.config.Security = peer.NewSecurity(peer.Credentials{Secrets: []string{"right"}})
	}
	start(a, b, c)
	awaitVoters(a, b, c)
	for secret, cause := range map[string]string{"wrong": "do not have the same cluster secret", "": "the cluster secret or the TLS settings differ"} {
		c.stop()
		c.config.Security = peer.NewSecurity(peer.Credentials{Secrets: strings.Fields(secret)})
		c.said.Reset()
		c.launch()
		await.Eventually(t, "the cause of the wait", func() bool {
			_, waitingFor, _ := strings.Cut(c.log(), "do not answer: ")
			line, _, _ := strings.Cut(waitingFor, "\n")
			return strings.Contains(line, cause)
		})
		if strings.Contains(c.log(), "--recover-quorum") {
			t.Errorf("with the secret %q the log suggests --recover-quorum", secret)
		}
	}
}

func TestRecoveryIsSuggestedOnlyWhenNoMemberShowsASignOfLife(t *testing.T) {
	t.Parallel()
	a, _, _ := trio(t)
	closed := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	for name, c := range map[string]struct {
		failure   error
		answered  int
		suggested bool
	}{
		"a closed port":       {failure: closed, suggested: true},
		"silence":             {failure: context.DeadlineExceeded, suggested: true},
		"this node itself":    {failure: &peer.RefusedError{Remote: a.Transport.Self()}, suggested: true},
		"another cluster":     {failure: &peer.RefusedError{Remote: peer.Hello{Cluster: "other"}}, suggested: true},
		"another member":      {failure: &peer.RefusedError{Remote: peer.Hello{Cluster: a.Cluster}}},
		"a learner elsewhere": {failure: closed, answered: 1},
	} {
		text := a.explainSilence(a.Quorum.State(), map[ids.Node]error{2: closed, 3: c.failure}, c.answered)
		if strings.Contains(text, "--recover-quorum") != c.suggested {
			t.Errorf("%s: %s", name, text)
		}
	}
}
