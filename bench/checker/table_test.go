package checker

import (
	"maps"
	"testing"
)

func TestScansOfACompactedPartition(t *testing.T) {
	old, doomed := Entry{0, "kept", 1}, Entry{1, "deleted", 2}
	latest, tombstone := Entry{2, "kept", 3}, Entry{3, "deleted", Tombstone}
	all := []Entry{old, doomed, latest, tombstone}
	for name, c := range map[string]struct {
		first, second []Entry // the second is the first if nil
		inDoubt       string
		cleaning      Cleaning
		faults        map[Kind]int64
	}{
		"not compacted":          {first: all},
		"compacted":              {first: []Entry{latest, tombstone}, cleaning: Cleaning{2, 0}},
		"purged":                 {first: []Entry{latest}, cleaning: Cleaning{2, 1}},
		"purged during the scan": {first: []Entry{old, doomed, latest}, second: []Entry{latest}, cleaning: Cleaning{2, 1}},
		"a write in doubt lands": {first: append(all[:4:4], Entry{4, "deleted", 4}), inDoubt: "deleted"},
		"a deleted key returns":  {first: []Entry{doomed, latest}, faults: map[Kind]int64{Returned: 1}},
		"an old value wins":      {first: []Entry{old}, faults: map[Kind]int64{Lost: 1}},
		"a key vanishes":         {first: []Entry{tombstone}, faults: map[Kind]int64{Lost: 1}},
		"a stranger's record":    {first: []Entry{{0, "other", 9}, latest}, faults: map[Kind]int64{Diverged: 1}},
	} {
		table := NewTable(0)
		for _, e := range all {
			table.Acknowledged(e)
		}
		table.InDoubt(c.inDoubt)
		if c.second == nil {
			c.second = c.first
		}
		cleaning, report := table.Judge(c.first, c.second)
		if !maps.Equal(report.Faults, c.faults) || c.faults == nil && cleaning != c.cleaning {
			t.Errorf("%s: got %+v and %v, want %+v and %v", name, cleaning, report.Faults, c.cleaning, c.faults)
		}
	}
}
