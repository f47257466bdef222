package deploy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	sampleLine = regexp.MustCompile(`(?m)^(\w+)(\{.*\})? \S+$`)
	selector   = regexp.MustCompile(`\b([a-z]\w*)\{(.*?)\}`)
	matcher    = regexp.MustCompile(`(\w+)(=~|!~|!=|=)"(.*?)"`)
	grouping   = regexp.MustCompile(`\bby \((.*?)\)`)
	legendName = regexp.MustCompile(`\{\{(.*?)\}\}`)
	word       = regexp.MustCompile(`[a-z_]\w*`)
	// syntax is the rest of the PromQL that the check knows. Any other word may be a metric, and is refused.
	syntax = regexp.MustCompile(`\b(sum|min|max|topk|rate|histogram_quantile|and|or|unless)\b|\[\$__rate_interval\]|\btime\(\)`)
)

// exported has the values that each label of each metric was seen with.
type exported map[string]map[string][]string

// add takes in a page of /metrics.
func (e exported) add(page string) {
	for _, sample := range sampleLine.FindAllStringSubmatch(page, -1) {
		name := sample[1]
		if e[name] == nil {
			// Prometheus gives these two labels to all that it scrapes.
			e[name] = map[string][]string{"job": nil, "instance": nil}
		}
		for _, pair := range matcher.FindAllStringSubmatch(sample[2], -1) {
			e[name][pair[1]] = append(e[name][pair[1]], pair[3])
		}
	}
}

// check refuses a query that names a metric or a label that was not seen, in its expression or in its legend.
func (e exported) check(q query) error {
	rest := selector.ReplaceAllString(q.Expr, "")
	rest = grouping.ReplaceAllString(rest, "")
	rest = syntax.ReplaceAllString(rest, "")
	if unknown := word.FindString(rest); unknown != "" {
		return fmt.Errorf("%s is neither a metric with a matcher nor a function that this test knows", unknown)
	}
	selectors := selector.FindAllStringSubmatch(q.Expr, -1)
	if len(selectors) == 0 {
		return errors.New("no metric is named")
	}

	var used []string
	for _, m := range legendName.FindAllStringSubmatch(q.LegendFormat, -1) {
		used = append(used, m[1])
	}
	// Each grouping must keep the labels that the legend, or the grouping around it, uses.
	for _, m := range grouping.FindAllStringSubmatch(q.Expr, -1) {
		kept := word.FindAllString(m[1], -1)
		for _, label := range used {
			if !slices.Contains(kept, label) {
				return fmt.Errorf("%q drops the label %s", m[0], label)
			}
		}
		used = kept
	}
	for _, m := range selectors {
		if err := e.checkSelector(m[1], m[2], used); err != nil {
			return err
		}
	}
	return nil
}

// checkSelector also wants the metric to have the labels that the rest of its query uses.
func (e exported) checkSelector(name, matchers string, used []string) error {
	labels, seen := e[name]
	if !seen {
		return fmt.Errorf("no node exports %s", name)
	}
	for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
		label, operator, value := m[1], m[2], m[3]
		values, has := labels[label]
		if !has {
			return fmt.Errorf("%s has no label %s", name, label)
		}
		literal := operator == "=" && !strings.HasPrefix(value, "$")
		if literal && !slices.Contains(values, value) {
			return fmt.Errorf("%s has no series with %s", name, m[0])
		}
	}
	for _, label := range used {
		if _, has := labels[label]; !has {
			return fmt.Errorf("%s has no label %s", name, label)
		}
	}
	return nil
}
