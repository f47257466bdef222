package audit

import (
	"slices"

	"github.com/ebb/ebb/internal/metadata"
)

// These hold for one period.
const (
	// refusalsInFull is for each user and address, and commitsInFull for each group of those.
	refusalsInFull = 10
	commitsInFull  = 3
	// maxAccounts is for each kind. Senders beyond it share one account, which has no line in full.
	maxAccounts = 50
)

// flood decides, for one period, which entries get a line of their own. It sums up the others. It is a core.
type flood struct {
	accounts map[sender]*account
	opened   map[metadata.EntryKind]int
}

// sender is whose entries are counted together.
type sender struct {
	kind              metadata.EntryKind
	user, from, group string
}

type account struct {
	inFull []metadata.Entry
	limit  int
	// rest is the last entry that had no line, with the count of them all.
	rest metadata.Entry
}

func newFlood() *flood {
	return &flood{accounts: map[sender]*account{}, opened: map[metadata.EntryKind]int{}}
}

// admit reports whether the entry gets a line of its own. A change always does.
func (f *flood) admit(e metadata.Entry) bool {
	var a *account
	switch e.Kind {
	case metadata.EntryRefusal:
		a = f.accountOf(sender{kind: e.Kind, user: e.User, from: e.From}, refusalsInFull)
	case metadata.EntryCommit:
		a = f.accountOf(sender{kind: e.Kind, user: e.User, from: e.From, group: e.Subject}, commitsInFull)
	default:
		return true
	}
	if len(a.inFull) < a.limit && !slices.Contains(a.inFull, e) {
		a.inFull = append(a.inFull, e)
		return true
	}
	e.Count += a.rest.Count
	a.rest = e
	return false
}

func (f *flood) accountOf(s sender, limit int) *account {
	if f.accounts[s] == nil && f.opened[s.kind] >= maxAccounts {
		s = sender{kind: s.kind, from: "others"}
		limit = 0
	}
	if f.accounts[s] == nil {
		f.accounts[s] = &account{limit: limit}
		f.opened[s.kind]++
	}
	return f.accounts[s]
}

// sums returns an entry for each sender that had some without a line.
func (f *flood) sums() []metadata.Entry {
	var sums []metadata.Entry
	for s, a := range f.accounts {
		if a.rest.Count > 0 {
			sum := a.rest
			sum.User = s.user
			sum.From = s.from
			sums = append(sums, sum)
		}
	}
	return sums
}
