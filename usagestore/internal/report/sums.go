// Package report makes a [usagestore.Report], from a table or from events in memory.
package report

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore"
)

// Measure is a field of [usagestore.Totals] that adds a column up.
type Measure struct {
	Column   string
	Fraction bool // a float, and not a whole number
	field    int
}

// Measures come from the tags of [usagestore.Totals], which is thus the only list of them.
var Measures = func() (measures []Measure) {
	for field := range reflect.TypeFor[usagestore.Totals]().Fields() {
		if name, summed := field.Tag.Lookup("sum"); summed {
			measures = append(measures, Measure{name, field.Type.Kind() == reflect.Float64, field.Index[0]})
		}
	}
	return measures
}()

// In returns the measure's field of t.
func (m Measure) In(t *usagestore.Totals) reflect.Value {
	return reflect.ValueOf(t).Elem().Field(m.field)
}

func add(sum, part *usagestore.Totals) {
	sum.Requests += part.Requests
	for _, m := range Measures {
		if to := m.In(sum); m.Fraction {
			to.SetFloat(to.Float() + m.In(part).Float())
		} else {
			to.SetInt(to.Int() + m.In(part).Int())
		}
	}
}

// Sums folds the totals of pairs of key and model into the three parts of a report. The
// zero value is ready to use.
type Sums struct {
	all            usagestore.Totals
	byKey, byModel groups
}

type groups map[string]*usagestore.Totals

func (g *groups) add(name string, part *usagestore.Totals) {
	if *g == nil {
		*g = groups{}
	}
	if sum, ok := (*g)[name]; ok {
		add(sum, part)
	} else {
		(*g)[name] = new(*part)
	}
}

// Add takes the totals of some events of one key and one model.
func (s *Sums) Add(key, model string, part *usagestore.Totals) {
	add(&s.all, part)
	s.byKey.add(key, part)
	s.byModel.add(model, part)
}

// Report returns the sums as the report for filter, without its recent events.
func (s *Sums) Report(filter usagestore.Filter) usagestore.Report {
	return usagestore.Report{
		Since:  formatBound(filter.Since),
		Until:  formatBound(filter.Until),
		Totals: s.all,
		ByKey: ranked(s.byKey, func(key string, u usagestore.Usage) usagestore.KeyUsage {
			return usagestore.KeyUsage{APIKeyID: key, Usage: u}
		}),
		ByModel: ranked(s.byModel, func(model string, u usagestore.Usage) usagestore.ModelUsage {
			return usagestore.ModelUsage{Model: model, Usage: u}
		}),
		Recent: []usagestore.RecentEvent{},
	}
}

func formatBound(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func ranked[Entry any](g groups, entry func(string, usagestore.Usage) Entry) []Entry {
	names := slices.SortedFunc(maps.Keys(g), func(a, b string) int {
		x, y := g[a], g[b]
		return cmp.Or(cmp.Compare(y.TotalCostUSD, x.TotalCostUSD), cmp.Compare(y.Requests, x.Requests), cmp.Compare(a, b))
	})
	entries := make([]Entry, len(names))
	for i, name := range names {
		t := g[name]
		entries[i] = entry(name, usagestore.Usage{
			Requests: t.Requests, TotalTokens: t.TotalTokens, AudioSeconds: t.AudioSeconds,
			Documents: t.Documents, Pages: t.Pages, TotalCostUSD: t.TotalCostUSD,
		})
	}
	return entries
}

// endOfTime is the last instant whose text sorts properly.
var endOfTime = time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC)

// normalize applies a filter's default, and cleans it as events are cleaned.
func normalize(filter usagestore.Filter) (usagestore.Filter, error) {
	if filter.Limit < 0 {
		return filter, errors.New("Filter.Limit is negative")
	}
	filter.Limit = cmp.Or(filter.Limit, 20)
	filter.APIKeyID, filter.Model = column.CleanKey(filter.APIKeyID), column.CleanKey(filter.Model)
	for _, bound := range []*time.Time{&filter.Since, &filter.Until} {
		if bound.After(endOfTime) {
			*bound = endOfTime
		}
		*bound = bound.UTC().Add(time.Microsecond - 1).Truncate(time.Microsecond) // events have whole microseconds
	}
	return filter, nil
}
