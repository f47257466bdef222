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

// watchSecurity keeps `ebb status` told of the files that are refused, and of the certificates that expire.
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
	due := map[string]problem.Notice{}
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
