package chaos

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/testbed"
)

func TestPlans(t *testing.T) {
	c, err := testbed.New(testbed.Options{Dir: t.TempDir(), Nodes: nodes})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	seen := map[string]bool{}
	draw := func(seed uint64) (plans []string) {
		r := &run{Options: Options{Duration: time.Hour}, cluster: c, kinds: kinds(), random: rand.New(rand.NewPCG(seed, 0))}
		r.witness, r.fragile, r.cramped = c.Node(1), c.Node(2), c.Node(3)
		for step := range 500 {
			p := r.plan(step < 100)
			for i, f := range p.faults {
				if step < len(Kinds()) {
					seen[f.name] = true
				}
				losesData := f.restarts && i > 0 || f.name == flipped && f.victim != r.fragile || p.faults[0].name == restoreAll && i > 0
				hidesLeak := f.restarts && f.victim == r.witness || step >= 100 && (f.name == killAll || !f.sparesWitness)
				if losesData || hidesLeak || f.name == noSpace && f.victim != r.cramped {
					t.Errorf("step %d could rightly lose data, or hide a leak: %v", step, p)
				}
			}
			plans = append(plans, p.String())
		}
		return plans
	}
	if one := draw(1); !slices.Equal(one, draw(1)) || slices.Equal(one, draw(2)) {
		t.Error("the seed does not decide the plans")
	}
	if first := draw(1)[0]; !strings.HasPrefix(first, midForward) {
		t.Errorf("a short run might never forward, since it begins with %s", first)
	}
	if len(seen) != len(Kinds()) {
		t.Errorf("the first steps drew only %v", seen)
	}
}
