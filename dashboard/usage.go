package dashboard

import (
	"context"
	"errors"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// usagePage is the front page.
type usagePage struct {
	Tiles  []tile
	Before span

	Measure       string
	Outcome       string // of the requests that it counts
	Step          usagestore.Step
	Steps, Splits []choice
	Chart         *chart // nil without usage

	Split *split
	Parts []part
	Pager *pager
}

// part is a row of the breakdown.
type part struct {
	*group
	Label, Link string
	Color       string
	Share       float64 // of the measure
	CacheRate   float64
}

// usageOptions is how the view wants its usage shown.
func (v *view) usageOptions() (*measure, step, error) {
	m, err := parseMeasure(v.Param("measure"))
	if err != nil {
		return nil, step{}, err
	}
	by, err := parseStep(v.Param("step"), v.Span)
	return m, by, err
}

func (h *handler) showUsage(ctx context.Context, v *view) (reply, error) {
	m, by, err := v.usageOptions()
	if err != nil {
		return reply{}, err
	}
	b, err := h.breakDown(ctx, v, m)
	if err != nil {
		return reply{}, err
	}
	page := usagePage{Before: v.Span.previous(v.Now), Measure: m.label, Outcome: m.outcome(), Step: by.Step, Split: b.split}
	before, err := h.total(ctx, v, page.Before)
	if err != nil {
		return reply{}, err
	}
	total := sum(b.parts)
	for i := range measures {
		page.Tiles = append(page.Tiles, measures[i].tile(v, total, before, &measures[i] == m))
	}
	if len(b.parts) == 0 {
		return show("usage", "Usage", page)
	}

	starts := by.periods(v.Span)
	all, largest, err := h.overTime(ctx, v, b, by)
	if err != nil {
		return reply{}, err
	}
	var layers []series
	colors := map[string]string{}
	for i, groups := range largest {
		if name := b.of(&b.parts[i]); len(groups) > 0 {
			colors[name] = seriesColors[i]
			layers = append(layers, series{b.label(v, name), colors[name], valuesAt(starts, groups, m)})
		}
	}
	page.Chart = newChart(v, m, by, starts, withOthers(layers, valuesAt(starts, all, m), len(b.parts)))
	page.Steps, page.Splits = v.stepChoices(by), v.splitChoices(b.split)

	var rows []group
	rows, page.Pager, err = pageOf(v, b.parts)
	for i := range rows {
		g, name := &rows[i], b.of(&rows[i])
		page.Parts = append(page.Parts, part{g, b.label(v, name), b.link(v, name), colors[name], ratio(m.of(g), m.of(total)), ratio(g.CachedTokens, g.InputTokens)})
	}
	return reply{template: "usage", title: "Usage", data: page}, err
}

// total returns the sums of the view in another span, or nil if they have been pruned.
func (h *handler) total(ctx context.Context, v *view, within span) (*group, error) {
	filter := v.filter()
	filter.Since, filter.Until = within.Since, within.Until
	groups, err := h.Usage.Summarize(ctx, usagestore.Query{Filter: filter})
	if errors.Is(err, usagestore.ErrPruned) {
		return nil, nil
	}
	return sum(groups), err
}

// valuesAt returns the measure of each period.
func valuesAt(starts []time.Time, groups []group, m *measure) []float64 {
	values, i := make([]float64, len(starts)), 0
	for j := range groups {
		for i+1 < len(starts) && !groups[j].Start.Before(starts[i+1]) {
			i++
		}
		values[i] += m.of(&groups[j])
	}
	return values
}

func (v *view) stepChoices(current step) (choices []choice) {
	for _, s := range steps {
		if s.Step == current.Step || s.fits(v.Span) && float64(v.Span.days()) >= 2*s.days {
			choices = append(choices, choice{s.label, v.With("step", string(s.Step)), s.Step == current.Step})
		}
	}
	return choices
}

func (v *view) splitChoices(current *split) (choices []choice) {
	for _, s := range splits {
		choices = append(choices, choice{s.Label, v.With("by", string(s.Dimension)), s == current})
	}
	return choices
}

// maxExportCells bounds the rows of an export by period, which are in memory together.
const maxExportCells = 200_000

// exportUsage writes the parts of the breakdown or, with rows=periods, each part in each period.
func (h *handler) exportUsage(ctx context.Context, v *view, file *csvFile) error {
	m, by, err := v.usageOptions()
	if err != nil {
		return err
	}
	b, err := h.breakDown(ctx, v, m)
	if err != nil {
		return err
	}
	groups, columns := b.parts, []column[group]{{string(b.Dimension), func(g *group) string { return textCell(b.of(g)) }}}
	if v.Param("rows") == "periods" {
		if len(b.parts)*len(by.periods(v.Span)) > maxExportCells {
			return invalid("That export could have more than %s rows. Choose a shorter range, a longer step or a key further down.", count(int64(maxExportCells)))
		}
		if groups, err = h.Usage.Summarize(ctx, b.query(v, by.Step)); err != nil {
			return err
		}
		columns = []column[group]{{string(by.Step), func(g *group) string { return v.timeCell(g.Start) }}, columns[0]}
	}
	return writeRows(file, append(columns, sumColumns...), each(groups))
}

var sumColumns = []column[group]{
	{"cost_usd", func(g *group) string { return numberCell(g.TotalCostUSD) }},
	{"requests", func(g *group) string { return numberCell(g.Requests) }},
	{"failed", func(g *group) string { return numberCell(g.Failed) }},
	{"input_tokens", func(g *group) string { return numberCell(g.InputTokens) }},
	{"output_tokens", func(g *group) string { return numberCell(g.OutputTokens) }},
	{"total_tokens", func(g *group) string { return numberCell(g.TotalTokens) }},
	{"cached_tokens", func(g *group) string { return numberCell(g.CachedTokens) }},
	{"cache_write_tokens", func(g *group) string { return numberCell(g.CacheWriteTokens) }},
}
