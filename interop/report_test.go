package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// report is the outcome of a trial.
type report struct {
	steps   []step
	columns []kind
	results []result
}

type step struct {
	at   time.Time
	name string
}

// announce enters the step that begins now in the timeline.
func (c *cluster) announce(format string, args ...any) {
	c.t.Helper()
	s := step{time.Now(), fmt.Sprintf(format, args...)}
	c.steps = append(c.steps, s)
	c.t.Log(s.at.Format(clock), s.name)
}

// report also prints what it returns.
func (c *cluster) report(columns []kind, results []result) report {
	r := report{c.steps, columns, results}
	text := fmt.Sprintf("\n%s\n%s", r.timeline(), r.table())
	c.logs.file("report")(text)
	c.t.Log(text)
	return r
}

type result struct {
	client
	records int
	faults  []fault
}

func (r result) count(k kind) int {
	n := 0
	for _, f := range r.faults {
		if f.kind == k {
			n++
		}
	}
	return n
}

// forbid fails a subtest for each client that has a fault of a kind that it must not have.
func (r report) forbid(t *testing.T, forbidden func(client) []kind) {
	for _, result := range r.results {
		t.Run(result.name, func(t *testing.T) {
			for _, k := range forbidden(result.client) {
				if n := result.count(k); n > 0 {
					t.Errorf("%s: %d", k, n)
				}
			}
		})
	}
}

func (r report) table() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(w, "client\trecords\t")
	for _, k := range r.columns {
		fmt.Fprintf(w, "%s\t", k)
	}
	for _, result := range r.results {
		fmt.Fprintf(w, "\n%s\t%d\t", result.name, result.records)
		for _, k := range r.columns {
			fmt.Fprintf(w, "%d\t", result.count(k))
		}
	}
	fmt.Fprintln(w)
	w.Flush()
	return text.String()
}

// timeline lists the steps and the faults by time. Equal faults within a step share the line of the first.
func (r report) timeline() string {
	type entry struct {
		at     time.Time
		text   string
		isStep bool
		times  int
	}
	var entries []*entry
	for _, s := range r.steps {
		entries = append(entries, &entry{at: s.at, text: s.name, isStep: true})
	}
	for _, result := range r.results {
		for _, f := range result.faults {
			entries = append(entries, &entry{at: f.at, text: fmt.Sprintf("%s %s %.250s", result.name, f.kind, f.detail)})
		}
	}
	slices.SortStableFunc(entries, func(a, b *entry) int { return a.at.Compare(b.at) })

	firsts := map[string]*entry{}
	for _, e := range entries {
		if e.isStep {
			clear(firsts)
		}
		if firsts[e.text] == nil {
			firsts[e.text] = e
		}
		firsts[e.text].times++
	}
	var text strings.Builder
	for _, e := range entries {
		if e.isStep {
			fmt.Fprintf(&text, "%s %s\n", e.at.Format(clock), e.text)
		} else if e.times > 0 {
			fmt.Fprintf(&text, "%s     %4d x %s\n", e.at.Format(clock), e.times, e.text)
		}
	}
	return text.String()
}
