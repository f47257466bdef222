package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

// maxChanges is how many moves a plan lists before it counts the rest.
const maxChanges = 20

var reasons = map[api.Reason]string{
	api.ForRacks:         "spreads it over more racks",
	api.ForRoom:          "makes room on a disk",
	api.ForTopicReplicas: "evens out the topic's replicas",
	api.ForTopicLeaders:  "evens out the topic's leaders",
	api.ForDisks:         "evens out how full the disks are",
	api.ForTraffic:       "evens out traffic",
	api.ForReplicas:      "evens out the nodes' replicas",
	api.ForLeaders:       "evens out the nodes' leaders",
}

// rebalancePlan describes the dry run of a job that has an outlook.
func rebalancePlan(job api.Job) Text {
	o := job.Outlook
	t := Linef("%s", headline(job))
	switch {
	case len(o.Changes) == 0 && o.Partial:
		t = Linef("Rebalance found nothing to do before its search ran out of time. This was a dry run.")
	case len(o.Changes) == 0:
		t = Linef("Rebalance has nothing to do: no move would improve the placement. This was a dry run.")
	default:
		t = append(t, extent(job).indented()...)
	}
	t = append(t, Problems(blockerLabel(job), job.Blockers).indented()...)
	t.Section(loads(o.Nodes).indented())
	t.Section(changes(o.Changes).indented())
	return t
}

// extent says how much a rebalance would move.
func extent(job api.Job) Text {
	var copies, leaders int
	for _, c := range job.Outlook.Changes {
		copies += added(c)
		if c.From[0] != c.To[0] {
			leaders++
		}
	}
	t := Linef("To move:      only %s; no data is copied", units.Count(leaders, "leadership"))
	if copies > 0 {
		t = Linef("To move:      %s in %s, and %s", units.Size(job.BytesLeft), units.Count(copies, "replica"), units.Count(leaders, "leadership"))
		t = append(t, copying(job)...)
	}
	if job.Outlook.Partial {
		t.Addf("This plan is partial: the search ran out of time. The rebalance makes these moves, and then plans more.")
	}
	return t
}

// added counts the nodes that a change gives a new copy.
func added(c api.Change) int {
	return len(slices.DeleteFunc(slices.Clone(c.To), func(n int32) bool { return slices.Contains(c.From, n) }))
}

func loads(nodes []api.NodeOutlook) Text {
	cells := func(l api.Load) []string {
		disk := fmt.Sprintf("%.0f%%", l.DiskShare*100)
		return []string{number(l.Replicas), number(l.Leaders), units.Size(l.Bytes), disk, units.Rate(l.Traffic)}
	}
	return table("NODE\tREPLICAS\tLEADERS\tDATA\tDISK\tTRAFFIC", nodes, func(n api.NodeOutlook) []string {
		row, after := cells(n.Before), cells(n.After)
		for i := range row {
			if after[i] != row[i] {
				row[i] += " -> " + after[i]
			}
		}
		return append([]string{number(n.Node)}, row...)
	})
}

func changes(all []api.Change) Text {
	if len(all) == 0 {
		return nil
	}
	shown := all[:min(len(all), maxChanges)]
	t := table("PARTITION\tREPLICAS, LEADER FIRST\tCOPIES\tREASON", shown, func(c api.Change) []string {
		return []string{
			fmt.Sprintf("%s/%d", c.Topic, c.Partition),
			numbers(c.From) + " -> " + numbers(c.To),
			choose(added(c) == 0, "nothing", units.Size(c.Bytes)),
			cmp.Or(reasons[c.Reason], string(c.Reason)),
		}
	})
	if rest := len(all) - len(shown); rest > 0 {
		t.Addf("and %s; --json lists them all", units.Count(rest, "more move"))
	}
	return t
}
