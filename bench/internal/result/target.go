package result

import (
	"cmp"
	"fmt"
	"slices"
)

// Target is a bound on one of ebb's metrics: Factor times a base, plus Plus.
// The base is the metric Of on System; either defaults to the bounded one.
// With a base, medians are compared. Without, every run must keep the bound.
type Target struct {
	Metric  string  `json:"metric"`
	AtLeast bool    `json:"at_least"` // or else at most
	Factor  float64 `json:"factor,omitempty"`
	System  System  `json:"system,omitempty"`
	Of      string  `json:"of,omitempty"`
	Plus    float64 `json:"plus,omitempty"`
	// Unit is that of Plus, for display.
	Unit string `json:"unit,omitempty"`
}

func (t Target) String() string {
	text := t.Metric + " at most "
	if t.AtLeast {
		text = t.Metric + " at least "
	}
	if t.Factor == 0 {
		return text + withUnit(t.Plus, t.Unit)
	}
	if inverse := 1 / t.Factor; inverse > 1 && inverse*2 == float64(int(inverse*2)) {
		text += fmt.Sprintf("1/%g of ", inverse)
	} else {
		text += fmt.Sprintf("%gx ", t.Factor)
	}
	text += cmp.Or(string(t.System), t.Of)
	if t.Plus != 0 {
		text += " + " + withUnit(t.Plus, t.Unit)
	}
	return text
}

// Outcome says whether a target holds.
type Outcome string

// The outcomes.
const (
	Met         Outcome = "met"
	Missed      Outcome = "MISSED"
	Failed      Outcome = "FAILED" // one of ebb's runs lost a record or did not finish
	NotMeasured Outcome = "not measured"
)

// Verdict is a target with what was measured.
type Verdict struct {
	Outcome  Outcome
	Measured float64
	// Base is the figure that Factor applies to, or else the fixed bound.
	Base float64
	Unit string
}

// Judge holds the scenario's samples against a target.
func (s Scenario) Judge(t Target) Verdict {
	if slices.ContainsFunc(s.Samples, func(sample Sample) bool { return sample.System == Ebb && sample.Error != "" }) {
		return Verdict{Outcome: Failed}
	}
	own := s.Figure(Ebb, t.Metric)
	base := s.Figure(cmp.Or(t.System, Ebb), cmp.Or(t.Of, t.Metric))
	if own.Runs == 0 || base.Runs == 0 {
		return Verdict{Outcome: NotMeasured}
	}
	v := Verdict{Outcome: Missed, Measured: own.Median, Base: base.Median, Unit: own.Unit}
	bound := t.Factor*base.Median + t.Plus
	switch {
	case t.Factor == 0 && t.AtLeast:
		v.Measured, v.Base = own.Min, bound
	case t.Factor == 0:
		v.Measured, v.Base = own.Max, bound
	}
	if t.AtLeast && v.Measured >= bound || !t.AtLeast && v.Measured <= bound {
		v.Outcome = Met
	}
	return v
}

// Outcomes counts the run's targets by their outcome.
func (r *Run) Outcomes() map[Outcome]int {
	counts := map[Outcome]int{}
	for _, s := range r.Scenarios {
		for _, t := range s.Targets {
			counts[s.Judge(t).Outcome]++
		}
	}
	return counts
}
