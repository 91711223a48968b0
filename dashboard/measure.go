package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/usagestore"
)

type group = usagestore.Group

// measure is something that a chart can show.
type measure struct {
	name, label string
	of          func(*group) float64
	// full writes a value, brief writes it for a tile, and tick for an axis.
	full, brief, tick func(float64) string
	// note puts the total in proportion.
	note func(*group) string
	// rise is "good" or "bad", if more of it is either.
	rise string
}

var measures = []measure{
	{
		name: "spend", label: "Spend", full: money, brief: money, tick: axisMoney,
		of:   func(g *group) float64 { return g.TotalCostUSD },
		note: func(g *group) string { return money(ratio(g.TotalCostUSD, float64(g.Requests))) + " a request" },
	},
	counted("requests", "Requests", "", func(g *group) int64 { return g.Requests },
		func(g *group) string { return compact(math.Round(ratio(g.TotalTokens, g.Requests))) + " tokens each" }),
	counted("tokens", "Tokens", "", func(g *group) int64 { return g.TotalTokens },
		func(g *group) string { return compact(g.InputTokens) + " in, " + compact(g.OutputTokens) + " out" }),
	counted("cached", "Cache hits", "good", func(g *group) int64 { return g.CachedTokens },
		func(g *group) string {
			return "tokens, " + percent(ratio(g.CachedTokens, g.InputTokens)) + " of the input"
		}),
	counted("errors", "Errors", "bad", func(g *group) int64 { return g.Failed },
		func(g *group) string { return percent(ratio(g.Failed, g.Requests)) + " of requests" }),
}

func counted(name, label, rise string, of func(*group) int64, note func(*group) string) measure {
	brief := func(n float64) string {
		if n < 1e6 {
			return count(n)
		}
		return compact(n)
	}
	return measure{name, label, func(g *group) float64 { return float64(of(g)) }, count[float64], brief, compact[float64], note, rise}
}

func parseMeasure(name string) (*measure, error) {
	i := slices.IndexFunc(measures, func(m measure) bool { return strings.EqualFold(m.name, cmp.Or(name, "spend")) })
	if i < 0 {
		return nil, invalid("%q is not a measure, such as spend, requests, tokens, cached or errors.", name)
	}
	return &measures[i], nil
}

// outcome selects the requests that the measure counts.
func (m *measure) outcome() string {
	if m.name == "errors" {
		return string(usagestore.Failed)
	}
	return ""
}

// tile is the total of a measure, beside that of the period before.
type tile struct {
	choice
	Value, Note string
	// Before is empty if it is not known, and Change if there is none to tell. Tone judges the change.
	Before, Change, Tone string
}

// tile takes a nil before for one that is not known.
func (m *measure) tile(v *view, total, before *group, current bool) tile {
	t := tile{choice: choice{m.label, v.With("measure", m.name), current}, Value: m.brief(m.of(total)), Note: m.note(total)}
	if before == nil {
		return t
	}
	t.Before = m.brief(m.of(before))
	switch change := ratio(m.of(total)-m.of(before), m.of(before)); {
	case change >= 9:
		t.Change, t.Tone = fmt.Sprintf("↑ %s×", compact(math.Round(change+1))), m.rise
	case change > 0:
		t.Change, t.Tone = "↑ "+percent(change), m.rise
	case change < 0:
		t.Change, t.Tone = "↓ "+percent(-change), map[string]string{"good": "bad", "bad": "good"}[m.rise]
	}
	return t
}

// sum adds up what the measures and their notes read.
func sum(groups []group) *group {
	var total group
	for i := range groups {
		g := &groups[i]
		total.Requests += g.Requests
		total.Failed += g.Failed
		total.InputTokens += g.InputTokens
		total.OutputTokens += g.OutputTokens
		total.TotalTokens += g.TotalTokens
		total.CachedTokens += g.CachedTokens
		total.TotalCostUSD += g.TotalCostUSD
	}
	return &total
}
