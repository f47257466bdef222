package drain

import (
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// ShareDeadline divides the time that orders are all to finish within among
// them, by the bytes in their plans, since they run one after another.
func (v View) ShareDeadline(orders []metadata.JobSpec, plans []api.Job) error {
	within := orders[0].Options.Within
	var had time.Duration
	var bytes int64
	for i, o := range orders {
		if bytes += plans[i].BytesTotal + emptyWeight; o.Job != 0 {
			had += v.State.Job(o.Job).Within
		}
	}
	attaches := had == within && !slices.ContainsFunc(orders, func(o metadata.JobSpec) bool { return o.Job == 0 })
	for i := range orders {
		o, j := &orders[i].Options, v.State.Job(orders[i].Job)
		if attaches {
			o.Rate, o.Within = j.Rate, j.Within
			continue
		}
		own := plans[i].BytesTotal + emptyWeight
		o.Within = max(time.Duration(float64(within)*(float64(own)/float64(bytes))), 1)
		within, bytes = within-o.Within, bytes-own
		// Taking that as a deadline that has passed would lift the throttle.
		if j != nil && j.Phase == metadata.Started && v.Now.Sub(j.Started) >= o.Within {
			return metadata.Errorf(metadata.Invalid, "the time to finish within counts from the start, and the %s started %s ago; give a longer time, or a rate",
				j.Kind, units.Duration(v.Now.Sub(j.Started)))
		}
	}
	return nil
}
