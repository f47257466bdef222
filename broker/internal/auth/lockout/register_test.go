package lockout

import (
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestAFloodOfClientsIsBoundedAndNotPassedOver(t *testing.T) {
	r, began := NewRegister(), time.Now().Add(-time.Second)
	steady := r.Begin(false, true)
	steady.NoteAnonymous(Client{ID: "steady"})
	visit := func(i int) {
		v := r.Begin(false, true)
		v.NoteAnonymous(Client{ID: strconv.Itoa(i)})
		v.End()
	}
	for i := range maxFindings - 1 {
		visit(i)
	}
	if seen, complete := r.Since(began); len(seen) != maxFindings || !complete {
		t.Fatalf("a full register has %d, and is complete: %v", len(seen), complete)
	}
	visit(0)
	visit(maxFindings)
	seen, complete := r.Since(began)
	has := func(id string) bool { return slices.ContainsFunc(seen, func(s Sighting) bool { return s.ID == id }) }
	if len(seen) != maxFindings || complete || has("1") || !has("0") || !has("steady") {
		t.Errorf("it has %d, is complete: %v, or has dropped another than the one that left first", len(seen), complete)
	}
	if seen, complete := r.Since(time.Now()); len(seen) != 1 || !seen[0].Connected || !complete {
		t.Errorf("connected now are %v, and that is complete: %v", seen, complete)
	}
}
