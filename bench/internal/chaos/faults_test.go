package chaos

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/internal/cluster"
)

func TestPlans(t *testing.T) {
	c, err := cluster.New(cluster.Options{Dir: t.TempDir(), Nodes: nodes})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	seen := map[string]bool{}
	draw := func(seed uint64) (plans []string) {
		r := &run{Options: Options{Duration: time.Hour}, cluster: c, kinds: kinds(), witness: c.Node(1), fragile: c.Node(2), random: rand.New(rand.NewPCG(seed, 0))}
		for step := range 500 {
			p := r.plan(step < 100)
			for i, f := range p.faults {
				seen[f.name] = true
				if f.restarts && (i > 0 || f.victim == r.witness) || f.name == "flip" && f.victim != r.fragile || f.name == "kill-all" && step >= 100 {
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
	if len(seen) != len(Kinds()) {
		t.Errorf("only %v were drawn", seen)
	}
}
