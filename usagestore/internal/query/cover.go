package query

import (
	"time"

	"github.com/tollgate/tollgate/internal/calendar"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
)

// interval is from <= t < to, in seconds since 1970.
type interval struct{ from, to int64 }

// cell is a bucket of a table of sums.
type cell struct {
	span   rollup.Span
	bucket int64
	period int64 // a time in the query's period that holds the bucket, the same for all of them
}

// cover is the buckets that answer for a part of a query's range. None reaches out of the
// range, or into two of its periods.
type cover struct {
	cells []cell
	// covered is the time that they span, in order and without neighbours that touch.
	covered []interval
}

// allAtOnce reports whether a query does not look at the time.
func allAtOnce(q *usagestore.Query) bool { return q.Since.IsZero() && q.Until.IsZero() && q.Step == "" }

// newCover takes the longest spans that fit. It leaves out the months without events, so that an
// open range, or one stray date, makes no more cells than there is data.
func newCover(q *usagestore.Query, within interval, months []int64, spans []rollup.Span) *cover {
	c := &cover{}
	if allAtOnce(q) {
		c.cells = []cell{{span: rollup.Ever}}
		return c
	}
	for _, month := range months {
		if month == relation.Undated {
			continue
		}
		for from, to := max(month, within.from), min(rollup.Month.Next(month), within.to); from < to; {
			var period int64
			end := to
			if q.Step != "" {
				start, next := q.Step.Period(time.Unix(from, 0), q.Zone)
				period, end = start.Unix(), min(to, next.Unix())
			}
			c.add(interval{from, end}, period, spans)
			from = end
		}
	}
	return c
}

func (c *cover) add(in interval, period int64, spans []rollup.Span) {
	if in.from >= in.to || len(spans) == 0 {
		return
	}
	span := spans[0]
	whole := interval{span.Ceil(in.from), span.Floor(in.to)}
	if whole.from >= whole.to {
		c.add(in, period, spans[1:])
		return
	}
	c.add(interval{in.from, whole.from}, period, spans[1:])
	for bucket := whole.from; bucket < whole.to; bucket = span.Next(bucket) {
		c.cells = append(c.cells, cell{span, bucket, period})
	}
	if last := len(c.covered) - 1; last >= 0 && c.covered[last].to == whole.from {
		c.covered[last].to = whole.to
	} else {
		c.covered = append(c.covered, whole)
	}
	c.add(interval{whole.to, in.to}, period, spans[1:])
}

// gaps returns the filter's range less what is covered, as filters.
func (c *cover) gaps(f usagestore.Filter) (gaps []usagestore.Filter) {
	until := f.Until
	for _, in := range c.covered {
		if f.Until = time.Unix(in.from, 0).UTC(); f.Since.Before(f.Until) {
			gaps = append(gaps, f)
		}
		f.Since = time.Unix(in.to, 0).UTC()
	}
	if f.Until = until; f.Since.Before(until) || until.IsZero() && f.Since.Before(report.EndOfTime) {
		gaps = append(gaps, f)
	}
	return gaps
}

// quartersIn returns the quarter hours that lie wholly in a filter's range.
func quartersIn(f *usagestore.Filter) interval {
	in := quartersBeginningIn(f)
	if !f.Until.IsZero() {
		in.to = rollup.Quarter.Floor(f.Until.Unix())
	}
	return in
}

// quartersBeginningIn returns those that begin in it.
func quartersBeginningIn(f *usagestore.Filter) interval {
	ceil := func(t time.Time) int64 { return rollup.Quarter.Floor(t.Add(calendar.Quarter - 1).Unix()) }
	if f.Until.IsZero() {
		return interval{ceil(f.Since), ceil(report.EndOfTime)}
	}
	return interval{ceil(f.Since), ceil(f.Until)}
}
