package metadata

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/units"
)

// maxQuotas bounds State.Quotas, which every node holds in memory and copies at each change.
const maxQuotas = 10_000

// Subject says whom a quota is for. Each part is a name, Any for every name by itself, or empty if the quota does not go by it.
type Subject struct {
	User     string `json:"user,omitempty"`
	ClientID string `json:"client_id,omitempty"`
}

// Quota limits the bytes a second that its subject may move through each node. A rate is 0 if it is
// left to the next quota that matches, and units.Unlimited if the subject is exempt from those.
type Quota struct {
	Subject
	Produce int64 `json:"produce,omitempty"`
	Consume int64 `json:"consume,omitempty"`
}

// Flow is a direction in which bytes are limited.
type Flow int8

// The flows.
const (
	Produced Flow = iota
	Consumed
)

// Rate returns the quota's rate for a flow.
func (q Quota) Rate(f Flow) int64 {
	if f == Produced {
		return q.Produce
	}
	return q.Consume
}

// Limit is what a quota says of one flow.
type Limit struct {
	Subject
	Flow Flow
	Rate int64
}

// LimitOf returns the limit on a client, if there is one. The first quota that has a rate for the flow counts: that of
// the user, of every user, and then of none; and within each of those, that of the client id, of every id, and then of none.
func (s *State) LimitOf(f Flow, user, clientID string) (Limit, bool) {
	for _, u := range [...]string{user, Any, ""} {
		for _, id := range [...]string{cmp.Or(clientID, Any), Any, ""} {
			i, found := s.quotaIndex(Subject{User: u, ClientID: id})
			if !found {
				continue
			}
			if rate := s.Quotas[i].Rate(f); rate != 0 {
				return Limit{Subject: s.Quotas[i].Subject, Flow: f, Rate: rate}, rate != units.Unlimited
			}
		}
	}
	return Limit{}, false
}

func (s *State) quotaIndex(subject Subject) (int, bool) {
	return slices.BinarySearchFunc(s.Quotas, subject, func(q Quota, subject Subject) int {
		return cmp.Or(cmp.Compare(q.User, subject.User), cmp.Compare(q.ClientID, subject.ClientID))
	})
}

// ChangeQuota sets the rates that are not nil. A quota that is left without any is deleted.
type ChangeQuota struct {
	Subject
	Produce *int64 `json:"produce,omitempty"`
	Consume *int64 `json:"consume,omitempty"`
}

func (x *tx) changeQuota(c ChangeQuota) *Error {
	if err := c.check(); err != nil {
		return err
	}
	quota := Quota{Subject: c.Subject}
	x.Quotas = slices.Clone(x.Quotas)
	i, exists := x.quotaIndex(c.Subject)
	if exists {
		quota = x.Quotas[i]
		x.Quotas = slices.Delete(x.Quotas, i, i+1)
	}
	quota.Produce = *cmp.Or(c.Produce, &quota.Produce)
	quota.Consume = *cmp.Or(c.Consume, &quota.Consume)
	if quota.Produce != 0 || quota.Consume != 0 {
		x.Quotas = slices.Insert(x.Quotas, i, quota)
	}
	if len(x.Quotas) > maxQuotas {
		return Errorf(Conflict, "a cluster holds %d quotas at most; one for every user or client id can stand for many", maxQuotas)
	}
	return nil
}

func (c ChangeQuota) check() *Error {
	if c.Subject == (Subject{}) {
		return Errorf(Invalid, "a quota needs a user, a client id, or both")
	}
	for _, name := range []string{c.User, c.ClientID} {
		// A stray space would not show in a list, and the quota would bind nobody.
		valid := plainText(name) && name == strings.TrimSpace(name)
		if name != "" && !valid {
			return Errorf(Invalid, "%.100q cannot be a quota's user or client id: use 1 to %d bytes of printable text, with no space at either end",
				name, maxAccessText)
		}
	}
	for _, rate := range []*int64{c.Produce, c.Consume} {
		if rate != nil && *rate < 0 && *rate != units.Unlimited {
			return Errorf(Invalid, "a quota cannot be %d bytes a second", *rate)
		}
	}
	return nil
}
