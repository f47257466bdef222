package interop

import (
	"maps"
	"slices"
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

// Orders 0 and 1 are committed, 2 is aborted and 3 is held. Each case spoils that in one way.
func TestTheAuditOfOrdersFindsEachFault(t *testing.T) {
	type outcome struct {
		copies, read map[int]int
		offset       int64
		printed      []string
	}
	storeFirst := func(copies int) func(*outcome) {
		return func(o *outcome) {
			for n := range orderRecords {
				o.copies[n] = copies
			}
		}
	}
	for name, c := range map[string]struct {
		spoil func(*outcome)
		want  []kind
	}{
		"all is well":              {func(*outcome) {}, nil},
		"a record is missing":      {func(o *outcome) { o.copies[1] = 0 }, []kind{torn}},
		"an order is missing":      {storeFirst(0), []kind{lostSilently}},
		"an order is there twice":  {storeFirst(2), []kind{storedTwice}},
		"a lost commit was redone": {func(o *outcome) { o.printed = []string{"committed 0", "committed 0"} }, []kind{lostSilently}},
		"a record is skipped":      {func(o *outcome) { delete(o.read, 1) }, []kind{unread}},
		"an abort is in the log":   {func(o *outcome) { o.copies[2*orderRecords] = 1 }, []kind{exposed}},
		"an open record is read":   {func(o *outcome) { o.read[3*orderRecords] = 1 }, []kind{exposed}},
		"an aborted offset counts": {func(o *outcome) { o.offset = 3 }, []kind{exposed}},
		"the offset is behind":     {func(o *outcome) { o.offset = 1 }, []kind{forgotten}},
	} {
		given := outcome{copies: map[int]int{}, read: map[int]int{}, offset: 2}
		for n := range 2 * orderRecords {
			given.copies[n] = 1
			given.read[n] = 1
		}
		c.spoil(&given)
		o := newOrders()
		for range 4 {
			o.place()
		}
		for n := range given.read {
			o.hear("reader", strings.TrimSpace(recordLine(n)))
		}
		for _, line := range given.printed {
			o.hear("transactor", line)
		}
		var got []kind
		for _, f := range o.audit(3, given.offset, given.copies) {
			got = append(got, f.kind)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
