// Package audit keeps the audit trail: who changed what, from where and with what outcome, and who was refused.
//
// Whatever serves a request hands its events to the node's Trail. That writes a line for each to the node's log,
// and has the metadata keep the latest, so that any node can show those of the whole cluster. It decides nothing
// about a request, and no request fails because of it.
package audit

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

// These bound a client's text in bytes, and with it the size of the metadata.
const (
	maxName = 255
	maxText = 500
)

// credentials matches those in a URL. No setting takes such a URL, but the reason for its refusal may quote it.
var credentials = regexp.MustCompile(`://\S*@`)

// quoted matches what %q has written.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// Source is who has sent a request. It is zero for what a node does by itself.
type Source struct {
	User, From, Client string
}

// Event is one thing that was asked for, and what came of it. It must hold no secret.
type Event struct {
	// Kind may be left empty for metadata.EntryChange. A refusal needs none.
	Kind metadata.EntryKind
	// Action is a few fixed words, such as "delete topic". Subject names what it was done to.
	Action, Subject, Detail string
	Outcome                 api.AuditOutcome
	Reason                  string
	// OfSettings means that the reason may quote a setting's value, which could be a password in the wrong place.
	OfSettings bool
}

// Denial is the event of a client that has no login, or lacks a right.
func Denial(action, subject, reason string) Event {
	return Event{Action: action, Subject: subject, Outcome: api.AuditDenied, Reason: reason}
}

func (e Event) kind() metadata.EntryKind {
	switch {
	case e.Outcome == api.AuditRefused, e.Outcome == api.AuditDenied:
		return metadata.EntryRefusal
	case e.Kind == "":
		return metadata.EntryChange
	}
	return e.Kind
}

// entryOf returns an event as it is kept, but for its id, time and node.
func entryOf(source Source, e Event) metadata.Entry {
	if e.OfSettings {
		e.Reason = quoted.ReplaceAllString(e.Reason, `"..."`)
	}
	return metadata.Entry{
		Kind:    e.kind(),
		User:    source.User,
		From:    source.From,
		Client:  tidy(source.Client, maxName),
		Action:  e.Action,
		Subject: tidy(e.Subject, maxName),
		Detail:  tidy(e.Detail, maxText),
		Outcome: string(e.Outcome),
		Reason:  tidy(e.Reason, maxText),
		Count:   1,
	}
}

// tidy makes a client's text fit to keep.
func tidy(text string, limit int) string {
	if strings.Contains(text, "@") {
		text = credentials.ReplaceAllString(text, "://(hidden)@")
	}
	if len(text) > limit {
		text = fmt.Sprintf("%s... (%d bytes)", text[:limit], len(text))
	}
	return strings.ToValidUTF8(text, "?")
}

// Describe returns an entry as the API shows it.
func Describe(e *metadata.Entry) api.AuditEntry {
	return api.AuditEntry{
		Time:    e.Time,
		Node:    int32(e.Node),
		User:    e.User,
		From:    e.From,
		Client:  e.Client,
		Action:  e.Action,
		Subject: e.Subject,
		Detail:  e.Detail,
		Outcome: api.AuditOutcome(e.Outcome),
		Reason:  e.Reason,
		Count:   e.Count,
	}
}
