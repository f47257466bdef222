package broker

import (
	"fmt"

	"github.com/ebb/ebb/broker/internal/keyring"
)

// noteSecurity is told of every change to the node's security, and with an error of every change that is refused.
// It may be called from any goroutine, also before the node has joined. No secret is in what it is told.
func (n *incarnation) noteSecurity(what string, err error) {
	log := n.cfg.Logger
	if member := n.joined.Load(); member != nil {
		log = log.With("node", member.Node)
	}
	if err != nil {
		log.Warn("security", "what", what, "error", err)
		return
	}
	log.Info("security", "what", what)
}

func (n *incarnation) noteFiles(events []keyring.Event) {
	for _, e := range events {
		what := fmt.Sprintf("took up %s: %s", e.Flag, e.InUse)
		if e.Refusal != nil {
			what = fmt.Sprintf("refused %s, and keeps %s", e.Flag, e.InUse)
		}
		n.noteSecurity(what, e.Refusal)
	}
}

// describeSecurity says with what security the node starts.
func (n *incarnation) describeSecurity() string {
	peers := n.cfg.keys.Peers()
	mode := "open"
	switch {
	case peers.Waived().Any():
		mode = fmt.Sprintf("transitional (%s)", nameDemands(peers.Waived()))
	case peers.Demands().Proof:
		mode = "secured"
	}
	if n.cfg.Security.Reopen {
		mode += ", with --reopen"
	}
	if ignored := n.unwaived(); ignored.Any() {
		mode += ", in spite of --transitional " + nameDemands(ignored)
	}
	return fmt.Sprintf("started %s: %s", mode, n.cfg.keys.Keys().Describe())
}
