package audit

import (
	"github.com/ebb/ebb/internal/metadata"
)

// allowance is how many entries of a kind get a line of their own in one period.
type allowance struct {
	// senders beyond this many share one account, which has no line.
	senders int
	// lines is for each sender, and ofSubject for each of its subjects.
	lines, ofSubject int
}

// allowances lacks the kinds that always get a line. Many consumers may commit from outside their groups, and must not hide a tool that does.
var allowances = map[metadata.EntryKind]allowance{
	metadata.EntryRefusal: {senders: 50, lines: 10, ofSubject: 10},
	metadata.EntryCommit:  {senders: 1000, lines: 200, ofSubject: 3},
}

// flood decides, for one period, which entries get a line of their own. It sums up the others. It is a core.
type flood struct {
	accounts map[sender]*account
	opened   map[metadata.EntryKind]int
}

// sender is whose entries are counted together.
type sender struct {
	kind       metadata.EntryKind
	user, from string
}

type account struct {
	inFull    map[metadata.Entry]bool
	ofSubject map[string]int
	// rest is the last entry that had no line, with the count of them all.
	rest metadata.Entry
}

func newFlood() *flood {
	return &flood{accounts: map[sender]*account{}, opened: map[metadata.EntryKind]int{}}
}

// admit reports whether the entry gets a line of its own. A repeat gets none.
func (f *flood) admit(e metadata.Entry) bool {
	allowed, limited := allowances[e.Kind]
	if !limited {
		return true
	}
	s := sender{kind: e.Kind, user: e.User, from: e.From}
	if f.accounts[s] == nil && f.opened[s.kind] >= allowed.senders {
		s = sender{kind: s.kind, from: "others"}
		allowed.lines = 0
	}
	a := f.accountOf(s)
	hasRoom := len(a.inFull) < allowed.lines && a.ofSubject[e.Subject] < allowed.ofSubject
	if hasRoom && !a.inFull[e] {
		a.inFull[e] = true
		a.ofSubject[e.Subject]++
		return true
	}
	e.Count += a.rest.Count
	a.rest = e
	return false
}

func (f *flood) accountOf(s sender) *account {
	if f.accounts[s] == nil {
		f.accounts[s] = &account{inFull: map[metadata.Entry]bool{}, ofSubject: map[string]int{}}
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
