package result

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Markdown writes the run as tables that read as well in a terminal.
func (r *Run) Markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "# Benchmark of %s\n\n", r.Started.UTC().Format(time.DateTime+" UTC"))
	for _, key := range slices.Sorted(maps.Keys(r.Setup)) {
		fmt.Fprintf(&out, "- %s: %s\n", plain(key), plain(r.Setup[key]))
	}
	if r.Scale != 1 {
		fmt.Fprintf(&out, "\nSizes and durations are scaled by %g. The targets are set for a scale of 1.\n", r.Scale)
	}
	for _, s := range r.Scenarios {
		fmt.Fprintf(&out, "\n## %s\n\n%s\n", s.Name, plain(s.Title))
		table(&out, s.figures())
		if slices.Contains(s.Systems(), Ebb) {
			table(&out, s.verdicts())
		}
		for _, sample := range s.Samples {
			for _, note := range sample.Notes {
				fmt.Fprintf(&out, "\nNote on %s: %s\n", plain(string(sample.System)), plain(note))
			}
			if cause, _, _ := strings.Cut(sample.Error, "\n"); sample.Error != "" {
				fmt.Fprintf(&out, "\nFAILED on %s: %s\n", plain(string(sample.System)), plain(cause))
			}
		}
	}
	n := r.Outcomes()
	fmt.Fprintf(&out, "\nTargets: %d met, %d missed, %d failed, %d not measured.\n", n[Met], n[Missed], n[Failed], n[NotMeasured])
	return out.String()
}

func (s Scenario) figures() [][]string {
	rows := [][]string{{"median (range)"}}
	for _, system := range s.Systems() {
		rows[0] = append(rows[0], string(system))
	}
	seen := map[string]bool{}
	for _, sample := range s.Samples {
		for _, v := range sample.Values {
			if seen[v.Metric] || sample.Error != "" {
				continue
			}
			seen[v.Metric] = true
			row := []string{v.Metric}
			for _, system := range s.Systems() {
				row = append(row, s.Figure(system, v.Metric).String())
			}
			rows = append(rows, row)
		}
	}
	return rows
}

func (s Scenario) verdicts() [][]string {
	rows := [][]string{{"target", "ebb", "against", "ratio", "outcome"}}
	for _, t := range s.Targets {
		v := s.Judge(t)
		row := []string{t.String(), "", "", "", string(v.Outcome)}
		if v.Outcome == Met || v.Outcome == Missed {
			row[1], row[2] = withUnit(v.Measured, v.Unit), withUnit(v.Base, v.Unit)
			if v.Base != 0 {
				row[3] = number(v.Measured/v.Base) + "x"
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func (f Figure) String() string {
	switch {
	case f.Runs == 0:
		return ""
	case f.Min == f.Max:
		return withUnit(f.Median, f.Unit)
	}
	return fmt.Sprintf("%s (%s-%s)", withUnit(f.Median, f.Unit), number(f.Min), number(f.Max))
}

func (v Value) String() string { return v.Metric + " " + withUnit(v.Value, v.Unit) }

func withUnit(value float64, unit string) string {
	return strings.TrimSpace(number(value) + " " + unit)
}

// number keeps three digits, and all before the point.
func number(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// plain keeps text from a broker or a file from acting on a terminal or a page.
func plain(text string) string {
	return strings.NewReplacer("|", `\|`, "<", `\<`, "](", `]\(`).Replace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}

// table writes nothing if there is only the heading.
func table(out *strings.Builder, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i] = plain(row[i])
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	var rule []string
	for _, width := range widths {
		rule = append(rule, strings.Repeat("-", width))
	}
	out.WriteString("\n")
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, cell := range row {
			fmt.Fprintf(out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
}
