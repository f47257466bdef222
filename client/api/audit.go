package api

import "time"

// AuditOutcome is what has come of a request.
type AuditOutcome string

// The outcomes.
const (
	AuditDone AuditOutcome = "done"
	// AuditUnknown means that the node gave up waiting. The change may have been made.
	AuditUnknown AuditOutcome = "unknown"
	// AuditRefused means that the request was invalid, or could not be met.
	AuditRefused AuditOutcome = "refused"
	// AuditDenied means that the client had no login, or lacked the right.
	AuditDenied AuditOutcome = "denied"
)

// AuditEntry is one line of the audit trail.
type AuditEntry struct {
	// Time is by the clock of the Node that got the request.
	Time time.Time `json:"time"`
	Node int32     `json:"node"`
	// User is empty without a login. From is the client's IP address. Both are empty for what a node did by itself.
	User string `json:"user"`
	From string `json:"from"`
	// Client is what the client calls itself: its client id, or its user agent.
	Client  string       `json:"client"`
	Action  string       `json:"action"`
	Subject string       `json:"subject"`
	Detail  string       `json:"detail"`
	Outcome AuditOutcome `json:"outcome"`
	Reason  string       `json:"reason"`
	// Count is 1, or how many requests the entry sums up. It then describes the last of them.
	Count int `json:"count"`
}
