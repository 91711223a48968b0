package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// invoice has a row for each group of a query. No amount is rounded, so each total is the sum of
// the figures above it.
type invoice struct {
	query  usagestore.Query
	groups []usagestore.Group
}

// measure is a column of numbers. Its name is that in the JSON of a group.
type measure struct {
	name  string
	value func(*usagestore.Group) float64
	// always keeps the column in a table in which it is all zeros.
	always    bool
	minPlaces int
}

var measures = []measure{
	{name: "requests", value: func(g *usagestore.Group) float64 { return float64(g.Requests) }, always: true},
	{name: "failed", value: func(g *usagestore.Group) float64 { return float64(g.Failed) }},
	{name: "input_tokens", value: func(g *usagestore.Group) float64 { return float64(g.InputTokens) }},
	{name: "output_tokens", value: func(g *usagestore.Group) float64 { return float64(g.OutputTokens) }},
	{name: "total_tokens", value: func(g *usagestore.Group) float64 { return float64(g.TotalTokens) }, always: true},
	{name: "cached_tokens", value: func(g *usagestore.Group) float64 { return float64(g.CachedTokens) }},
	{name: "cache_write_tokens", value: func(g *usagestore.Group) float64 { return float64(g.CacheWriteTokens) }},
	{name: "tool_calls", value: func(g *usagestore.Group) float64 { return float64(g.ToolCalls) }},
	{name: "audio_seconds", value: func(g *usagestore.Group) float64 { return g.AudioSeconds }},
	{name: "documents", value: func(g *usagestore.Group) float64 { return float64(g.Documents) }},
	{name: "pages", value: func(g *usagestore.Group) float64 { return float64(g.Pages) }},
	{name: "total_cost_usd", value: func(g *usagestore.Group) float64 { return g.TotalCostUSD }, always: true, minPlaces: 2},
}

// periodLayouts give an hour its offset, since the clocks repeat one each year.
var periodLayouts = map[usagestore.Step]string{
	usagestore.Hour: "2006-01-02T15:04Z07:00", usagestore.Day: time.DateOnly, usagestore.Week: time.DateOnly, usagestore.Month: "2006-01",
}

func (v invoice) empty() bool { return len(v.groups) == 0 }

// labels returns the header and the rows, with the columns that say whose a row is. Names come
// from clients, and go through safe.
func (v invoice) labels(safe func(string) string) [][]string {
	rows := make([][]string, 1+len(v.groups))
	addColumn := func(name string, text func(*usagestore.Group) string) {
		rows[0] = append(rows[0], name)
		for i := range v.groups {
			rows[1+i] = append(rows[1+i], text(&v.groups[i]))
		}
	}
	if step := v.query.Step; step != "" {
		addColumn(string(step), func(g *usagestore.Group) string { return g.Start.Format(periodLayouts[step]) })
	}
	for _, d := range v.query.By {
		addColumn(string(d), func(g *usagestore.Group) string { return safe(nameOf(g, d)) })
	}
	return rows
}

func nameOf(g *usagestore.Group, d usagestore.Dimension) string {
	switch d {
	case usagestore.ByKey:
		return g.APIKeyID
	case usagestore.ByModel:
		return g.Model
	case usagestore.ByRequestedModel:
		return g.RequestedModel
	case usagestore.ByProvider:
		return g.Provider
	default:
		return g.EndUser
	}
}

// total adds up the figures that the rows show, and returns the most decimal places of any.
func (v invoice) total(m measure) (total *big.Rat, mostPlaces int) {
	total = new(big.Rat)
	for i := range v.groups {
		n := amount(m.value(&v.groups[i]))
		total, mostPlaces = total.Add(total, n), max(mostPlaces, places(n))
	}
	return total, mostPlaces
}

// csvRows has every column, and no row of totals, which a spreadsheet would count twice.
func (v invoice) csvRows() [][]string {
	rows := v.labels(spreadsheetSafe)
	for _, m := range measures {
		rows[0] = append(rows[0], m.name)
		for i := range v.groups {
			rows[1+i] = append(rows[1+i], decimal(m.value(&v.groups[i])))
		}
	}
	return rows
}

func (v invoice) writeTable(w io.Writer) error {
	rows := v.labels(cell)
	rule, totals := make([]string, len(rows[0])), make([]string, len(rows[0]))
	totals[0] = "total"
	rows = append(rows, rule, totals)
	for _, m := range measures {
		for i, text := range v.column(m) {
			rows[i] = append(rows[i], text)
		}
	}
	if _, err := fmt.Fprintf(w, "%s\n\n", v.caption()); err != nil {
		return err
	}
	return writeTable(w, rows)
}

// column returns a measure's name, figures, rule and total, with their decimal points in line.
// It returns nothing for a measure that the table can do without.
func (v invoice) column(m measure) []string {
	if !m.always && !slices.ContainsFunc(v.groups, func(g usagestore.Group) bool { return m.value(&g) != 0 }) {
		return nil
	}
	total, decimals := v.total(m)
	decimals = max(decimals, m.minPlaces)
	cells := []string{m.name}
	for i := range v.groups {
		cells = append(cells, amount(m.value(&v.groups[i])).FloatString(decimals))
	}
	cells = append(cells, "", total.FloatString(decimals))

	width := len(slices.MaxFunc(cells, func(a, b string) int { return len(a) - len(b) }))
	cells[len(cells)-2] = strings.Repeat("-", width)
	for i, text := range cells {
		cells[i] = fmt.Sprintf("%*s", width, text)
	}
	return cells
}

// caption says which events are counted.
func (v invoice) caption() string {
	const layout = "2006-01-02 15:04:05.999999"
	words := []string{"Usage"}
	q := v.query
	for _, term := range [][2]string{
		{"under", q.Under}, {"of key id", q.APIKeyID}, {"of end user", q.EndUser}, {"of request", q.RequestID},
		{"on", q.EitherModel}, {"at", q.Provider}, {"that", string(q.Outcome)},
	} {
		if term[1] != "" {
			words = append(words, term[0], terminalSafe(term[1]))
		}
	}
	if !q.Since.IsZero() {
		words = append(words, "from", q.Since.In(q.Zone).Format(layout))
	}
	if !q.Until.IsZero() {
		words = append(words, "until", q.Until.In(q.Zone).Format(layout))
	}
	return fmt.Sprintf("%s (%s)", strings.Join(words, " "), q.Zone)
}

func (v invoice) writeJSON(w io.Writer) error {
	q, totals := v.query, map[string]json.Number{}
	for _, m := range measures {
		total, _ := v.total(m)
		totals[m.name] = json.Number(total.FloatString(places(total)))
	}
	groups := append([]usagestore.Group{}, v.groups...)
	for i := range groups {
		groups[i].TotalCostUSD, _ = amount(groups[i].TotalCostUSD).Float64() // the figure that is in the total
	}
	return writeJSON(w, struct {
		Since  time.Time              `json:"since,omitzero"`
		Until  time.Time              `json:"until,omitzero"`
		Zone   string                 `json:"zone"`
		Under  string                 `json:"under,omitempty"`
		Step   usagestore.Step        `json:"step,omitempty"`
		By     []usagestore.Dimension `json:"by,omitempty"`
		Groups []usagestore.Group     `json:"groups"`
		Totals map[string]json.Number `json:"totals"`
	}{q.Since.In(q.Zone), q.Until.In(q.Zone), q.Zone.String(), q.Under, q.Step, q.By, groups, totals})
}
