package record

import "testing"

func TestABudgetBindsOnlyAfterTheFirstRecord(t *testing.T) {
	full := Build([]Record{{Value: []byte("value")}})
	emptied, err := full.Filter(func(Record) bool { return false })
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		limit   int
		offered []Batch
		taken   int
	}{
		"a batch over the limit":         {1, []Batch{full, emptied}, 1},
		"emptied batches, then a record": {1, []Batch{emptied, emptied, full, full}, 3},
		"an exact fit":                   {2 * len(full), []Batch{full, full, emptied}, 2},
		"one byte short":                 {2*len(full) - 1, []Batch{full, full}, 1},
	} {
		budget, taken := Budget{Left: c.limit}, 0
		for taken < len(c.offered) && budget.Fits(c.offered[taken]) {
			budget.Spend(c.offered[taken])
			taken++
		}
		if taken != c.taken {
			t.Errorf("%s: took %d batches; want %d", name, taken, c.taken)
		}
	}
}
