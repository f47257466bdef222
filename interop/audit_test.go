package interop

import (
	"maps"
	"strings"
	"testing"
)

// A trial that passes counts nothing, so only this shows that the ledger can count.
func TestTheLedgerFindsEachFault(t *testing.T) {
	type counts = map[kind]int
	record := strings.TrimSpace(recordLine(0))
	for name, c := range map[string]struct {
		printed []string
		copies  int
		want    counts
	}{
		"all is well":      {[]string{"a log line about " + record, "", record}, 1, counts{}},
		"dropped":          {nil, 0, counts{lostSilently: 1}},
		"refused":          {[]string{"error: no leader " + record}, 0, counts{failed: 1, lostTold: 1}},
		"skipped":          {nil, 1, counts{unread: 1}},
		"sent again":       {[]string{record, record}, 2, counts{storedTwice: 1}},
		"read again":       {[]string{record, "assigned", record}, 1, counts{rejoined: 1, readTwice: 1}},
		"a node gone":      {[]string{record, "disconnected: refused"}, 1, counts{disconnected: 1}},
		"a commit refused": {[]string{record, "background error: commit"}, 1, counts{background: 1}},
	} {
		var l ledger
		l.give()
		for _, line := range c.printed {
			l.hear("client", line)
		}
		got := counts{}
		for _, f := range l.audit(map[int]int{0: c.copies}) {
			got[f.kind]++
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
