package broker

import (
	"fmt"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/keyring"
	"github.com/ebb/ebb/client/api"
)

// noteFiles puts each file that was taken up or refused into the audit trail. It may be called from any goroutine.
func (n *incarnation) noteFiles(events []keyring.Event) {
	for _, e := range events {
		change := audit.Event{Action: "take up", Subject: e.Flag, Detail: e.InUse, Outcome: api.AuditDone}
		if e.Refusal != nil {
			change.Detail = "keeps " + e.InUse
			change.Outcome = api.AuditRefused
			change.Reason = e.Refusal.Error()
		}
		// Until the node has joined there is no trail. Its start will say what it has in use by then.
		if n.joined.Load() == nil {
			n.cfg.Logger.Info("a file has changed", "subject", e.Flag, "detail", change.Detail, "outcome", change.Outcome, "reason", change.Reason)
			continue
		}
		n.trail.Record(audit.Source{}, change)
	}
}

// noteStart tells the audit trail with what security the node starts.
func (n *incarnation) noteStart() {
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
	if n.cfg.RecoverQuorum {
		mode += ", with --recover-quorum"
	}
	n.trail.Record(audit.Source{}, audit.Event{Action: "start", Subject: mode, Detail: n.cfg.keys.Keys().Describe(), Outcome: api.AuditDone})
}

// noteStop tells the audit trail of a clean stop, which may begin a drain.
func (n *incarnation) noteStop() {
	stop := audit.Event{Action: "stop", Outcome: api.AuditDone}
	if n.cfg.DrainOnStop {
		stop.Detail = "with a drain, by --on-stop drain"
	}
	n.trail.Record(audit.Source{}, stop)
}
