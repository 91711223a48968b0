package dashboard

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// A chart is an SVG without a viewBox, whose positions are percentages. It fills any width, and its
// text keeps its size.
type chart struct {
	Legend  []series
	Ticks   []tick
	Columns []bar
	// Slot is the width of a period, and Width that of its bar.
	Slot, Width position
}

// position is a share of the chart's width or height.
type position float64

func (p position) String() string { return strconv.FormatFloat(100*float64(p), 'f', 2, 64) + "%" }

// series is a layer of the bars, with a value for each period.
type series struct {
	Label, Color string
	values       []float64
}

// seriesColors are classes of the style sheet.
var seriesColors = [maxSeries]string{"c1", "c2", "c3", "c4", "c5", "c6"}

type tick struct {
	Y     position
	Label string
}

// bar is a period.
type bar struct {
	Left, X, Middle    position // of its slot, of the bar, and of both
	Title, Total, Link string
	Segments           []segment
	// Label is its text on the axis, if any. A narrow screen leaves the Minor ones out.
	Label string
	Minor bool
}

type segment struct {
	Y, Height           position
	Label, Color, Value string
}

// tooltipWidth is in pixels, as in the style sheet.
const tooltipWidth = 232

// TooltipShift keeps the tooltip within a narrow chart. In a wide one it stands beside the bar.
func (b bar) TooltipShift() int { return -int(b.Middle * tooltipWidth) }

// InRightHalf reports whether the room for the tooltip is on the left.
func (b bar) InRightHalf() bool { return b.Middle > 0.5 }

// withOthers adds a layer for what is left of the totals, if there are more parts than layers.
func withOthers(layers []series, totals []float64, parts int) []series {
	if parts == len(layers) {
		return layers
	}
	others := series{Label: count(int64(parts-len(layers))) + " more", Color: "others", values: slices.Clone(totals)}
	for i, total := range totals {
		for _, layer := range layers {
			others.values[i] -= layer.values[i]
		}
		if others.values[i] < total*1e-9 { // the noise of floats
			others.values[i] = 0
		}
	}
	return append(layers, others)
}

func newChart(v *view, m *measure, by step, starts []time.Time, layers []series) *chart {
	totals := make([]float64, len(starts))
	for _, layer := range layers {
		for i, value := range layer.values {
			totals[i] += value
		}
	}
	slot := 1 / position(len(starts))
	c := &chart{Legend: layers, Slot: slot, Width: min(0.72*slot, 0.08)}

	interval, intervals := scale(slices.Max(totals), m != &measures[0])
	top := interval * float64(intervals)
	for i := range intervals + 1 {
		c.Ticks = append(c.Ticks, tick{1 - position(i)/position(intervals), m.tick(interval * float64(i))})
	}

	every, layout := labelling(by, len(starts))
	for i, start := range starts {
		middle := (position(i) + 0.5) * slot
		b := bar{Left: middle - slot/2, X: middle - c.Width/2, Middle: middle, Title: start.Format(by.title), Total: m.full(totals[i]), Link: v.zoom(m, by, start)}
		if i%every == 0 && middle < 0.98 {
			b.Label, b.Minor = start.Format(layout), i/every%2 == 1
		}
		y := position(1)
		for _, layer := range layers {
			if value := layer.values[i]; value > 0 {
				height := position(math.Round(value/top*1e4) / 1e4) // as it is written, or gaps would show
				y -= height
				b.Segments = append(b.Segments, segment{y, height, layer.Label, layer.Color, m.full(value)})
			}
		}
		c.Columns = append(c.Columns, b)
	}
	return c
}

// scale returns a round interval for the ticks of an axis, and how many of them reach the highest value.
func scale(highest float64, whole bool) (interval float64, intervals int) {
	const most = 5
	if !(highest > 0) || math.IsInf(highest, 0) {
		return 1, 1
	}
	power := math.Pow10(max(int(math.Floor(math.Log10(highest/most))), -9))
	for _, factor := range []float64{1, 2, 5, 10} {
		if interval = factor * power; interval*most >= highest {
			break
		}
	}
	if whole {
		interval = max(interval, 1)
	}
	return interval, int(math.Ceil(highest / interval))
}

// labelling returns how many periods lie between the labels of the time axis, and their layout.
func labelling(by step, periods int) (every int, layout string) {
	const most = 8
	every = (periods + most - 1) / most
	switch {
	case by.Step != usagestore.Hour:
		return every, by.tick
	case periods <= 25:
		return 3, by.tick
	case periods <= 49:
		return 6, "Mon 15:04"
	default:
		return (every + 23) / 24 * 24, "Jan 2"
	}
}

// zoom links to a closer look at a period: its days or hours, or the requests up to the end of an hour.
func (v *view) zoom(m *measure, by step, start time.Time) string {
	_, end := by.Period(start, v.Zone)
	if by.Step == usagestore.Hour {
		return v.With("page", "requests", "before", end.Format(time.RFC3339), "outcome", m.outcome(), "measure", "", "by", "", "step", "")
	}
	first, last := latest(start, v.Span.Since), earliest(end.Add(-time.Second), v.Span.Last())
	return v.With("from", first.Format(time.DateOnly), "to", last.Format(time.DateOnly), "range", "", "step", "")
}
