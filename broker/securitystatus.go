package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/ebb/ebb/broker/internal/keyring"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/problem"
)

// watchSecurity keeps `ebb status` told of a transition, of the files that are refused, and of the certificates that expire.
func (n *incarnation) watchSecurity(ctx context.Context) {
	var standing map[string]problem.Notice
	for ctx.Err() == nil {
		due := n.securityNotices(time.Now())
		for key := range standing {
			if _, still := due[key]; !still {
				n.notices.Withdraw(key)
			}
		}
		for key, notice := range due {
			n.notices.Post(key, notice)
		}
		standing = due
		await.Pause(ctx, pollEvery)
	}
}

func (n *incarnation) securityNotices(now time.Time) map[string]problem.Notice {
	due := n.transitionNotices()
	for _, e := range n.cfg.keys.Refused() {
		due["refused "+e.Flag] = problem.Notice{Cause: problem.Cause{
			Code:   api.FileRefused,
			What:   fmt.Sprintf("node %d has refused a change to %s, and keeps what it had: %v", n.process.Node, e.Flag, e.Refusal),
			Remedy: "mend the file or put the old one back, before the node's next start reads it",
		}}
	}
	for _, e := range n.cfg.keys.Keys().Expiries(now) {
		if e.Near(now) {
			due["expiry "+e.Flag] = n.expiryNotice(e, now)
		}
	}
	return due
}

func (n *incarnation) expiryNotice(e keyring.Expiry, now time.Time) problem.Notice {
	end := e.Certificate.NotAfter
	expired := now.After(end)
	verb := "expires"
	if expired {
		verb = "expired"
	}
	return problem.Notice{Unhealthy: expired && e.Shown, Cause: problem.Cause{
		Code: api.CertificateExpiring,
		What: fmt.Sprintf("the certificate %.100q in %s of node %d %s at %s",
			e.Certificate.Subject, e.Flag, n.process.Node, verb, end.UTC().Format(time.RFC3339)),
		Remedy: "put a new one in the file, which the node takes up while it runs",
	}}
}

// transitionNotices leave the cluster healthy, since a rolling restart waits for that between its nodes.
func (n *incarnation) transitionNotices() map[string]problem.Notice {
	due := map[string]problem.Notice{}
	if waived := n.cfg.keys.Peers().Waived(); waived.Any() {
		due["transitional"] = problem.Notice{Cause: problem.Cause{
			Code:   api.Transitional,
			What:   fmt.Sprintf("node %d is NOT secure: it runs with --transitional %s", n.process.Node, nameDemands(waived)),
			Remedy: "once `ebb security check` exits 0, restart one node after another without that flag",
		}}
	}
	if ignored := n.unwaived(); ignored.Any() {
		due["transitional ignored"] = problem.Notice{Cause: problem.Cause{
			Code: api.Transitional,
			What: fmt.Sprintf("node %d ignores --transitional %s, since it or another node has been closed already",
				n.process.Node, nameDemands(ignored)),
			Remedy: "leave the flag out of its next start; or add --reopen, if it is to let everybody in again",
		}}
	}
	return due
}
