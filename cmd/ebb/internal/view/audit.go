package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/ebb/ebb/client/api"
)

// Audit is the table of the audit trail. What a client has worded comes last, so that it cannot pass for another column.
func Audit(entries []api.AuditEntry) Text {
	return table("TIME\tNODE\tUSER\tFROM\tOUTCOME\tWHAT", entries, func(e api.AuditEntry) []string {
		outcome := string(e.Outcome)
		if e.Count > 1 {
			outcome += fmt.Sprintf(" x%d", e.Count)
		}
		what := strings.TrimSpace(e.Action + " " + e.Subject)
		if e.Detail != "" {
			what += ": " + e.Detail
		}
		if e.Reason != "" {
			what += " (" + e.Reason + ")"
		}
		return []string{e.Time.Local().Format(time.DateTime), number(e.Node), e.User, e.From, outcome, what}
	})
}
