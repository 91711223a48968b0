package sheet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Text writes a section's prices in tollgate's format. Models that share a price share a line.
func (s *Section) Text() string {
	type group struct{ source, lines string }
	var order []group
	models := map[group][]string{}
	for _, model := range slices.Sorted(maps.Keys(s.Models)) {
		g := group{source: s.Models[model][0].Source}
		for _, row := range s.Models[model] {
			g.lines += row.text() + "\n"
		}
		if models[g] == nil {
			order = append(order, g)
		}
		models[g] = append(models[g], model)
	}
	slices.SortStableFunc(order, func(a, b group) int { return cmp.Compare(b.source, a.source) })

	var text strings.Builder
	source := ""
	for _, g := range order {
		if g.source != source {
			source = g.source
			fmt.Fprintf(&text, "source=%s\n", source)
		}
		for line := range strings.Lines(g.lines) {
			fmt.Fprintf(&text, "%s %s", strings.Join(models[g], ","), line)
		}
	}
	return text.String()
}

func (r *Row) text() string {
	words := r.Rates.Words()
	if !r.When.From.IsZero() {
		words = append(words, "from="+r.When.From.Format(time.DateOnly))
	}
	if !r.When.allDay() {
		var midnight time.Time
		words = append(words, "hours="+midnight.Add(r.When.Start).Format(clock)+"-"+midnight.Add(r.When.End).Format(clock))
	}
	return strings.Join(words, " ")
}

// Words returns the rates as key=value, with input and output first.
func (r Rates) Words() []string {
	var words []string
	if !r.hasBase() {
		words = append(words, free)
	}
	rank := func(key string) int { return slices.Index([]string{"output", "input"}, key) }
	order := func(a, b string) int { return cmp.Or(rank(b)-rank(a), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(r), order) {
		words = append(words, key+"="+strconv.FormatFloat(r[key], 'f', -1, 64))
	}
	return words
}
