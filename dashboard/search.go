package dashboard

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// The unit of a search's cost is the time that a database takes to pass over one event in the order
// of time, about a microsecond. The other costs are rough ratios to that, on ten million rows.
const (
	queryCost   = 2000 // of asking at all
	keyedCost   = 50   // of an event that is reached through the index of keys, and so on a page of its own
	fetchedCost = 10   // of an event that is sent here

	// maxPageCost and maxExportCost are what a page and an export may spend.
	maxPageCost, maxExportCost = 100_000, 30_000_000
	// batchCost is up to where a page reads several hours in one query.
	batchCost = 10_000
)

// maxSearchSpan is how far back a page looks from the newest day that can have a match.
const maxSearchSpan = 31 * 24 * time.Hour

// search finds events, newest first, at a bounded cost.
//
// Only times, keys and request ids have indexes, so to look for a mistyped model or a rare end user
// is to read the whole range. A search asks the rollups which periods can have a match, and reads
// those alone.
type search struct {
	usage  usagestore.Reader
	filter usagestore.Filter
	// only, if set, asks what no Filter can.
	only func(*usagestore.Event) bool
}

// indexed reports whether the store can go straight to the matches.
func (s *search) indexed() bool {
	f := s.filter
	return f.RequestID != "" || f.EitherModel+f.Provider+f.EndUser == "" && f.Outcome == "" && s.only == nil
}

// matches yields those between two times. The caller needs no more than limit, unless that is zero.
func (s *search) matches(ctx context.Context, since, until time.Time, limit int) iter.Seq2[usagestore.Event, error] {
	f := s.filter
	f.Since, f.Until, f.Offset = latest(since, f.Since), earliest(until, f.Until), 0
	if s.only == nil {
		f.Limit = limit
	}
	return func(yield func(usagestore.Event, error) bool) {
		for e, err := range s.usage.Events(ctx, f) {
			if (err != nil || s.only == nil || s.only(&e)) && !yield(e, err) {
				return
			}
		}
	}
}

// candidates returns the periods between two times that can have a match, newest first.
func (s *search) candidates(ctx context.Context, since, until time.Time, by usagestore.Step) ([]group, error) {
	f := s.filter
	f.EndUser, f.Offset = "", 0 // what is left is in the rollups
	periods, err := s.count(ctx, f, since, until, by)
	slices.Reverse(periods)
	return slices.DeleteFunc(periods, func(g group) bool {
		_, end := by.Period(g.Start, nil)
		return !g.Start.Before(s.filter.Until) || !end.After(s.filter.Since)
	}), err
}

// costs returns what it costs to read each period, by its start in UTC.
func (s *search) costs(ctx context.Context, since, until time.Time, by usagestore.Step) (map[time.Time]int64, error) {
	own, err := s.count(ctx, usagestore.Filter{Under: s.filter.Under}, since, until, by)
	all := own
	if err == nil && s.filter.Under != "" {
		all, err = s.count(ctx, usagestore.Filter{}, since, until, by)
	}
	inTimeOrder, costs := map[time.Time]int64{}, map[time.Time]int64{}
	for _, g := range all {
		inTimeOrder[g.Start.UTC()] = g.Requests
	}
	for _, g := range own {
		costs[g.Start.UTC()] = min(inTimeOrder[g.Start.UTC()], keyedCost*g.Requests) // the store takes the cheaper way
	}
	return costs, err
}

// count sums up whole days of UTC, which the rollups have ready.
func (s *search) count(ctx context.Context, f usagestore.Filter, since, until time.Time, by usagestore.Step) ([]group, error) {
	f.Since, _ = usagestore.Day.Period(since, nil)
	_, f.Until = usagestore.Day.Period(until.Add(-time.Nanosecond), nil)
	return s.usage.Summarize(ctx, usagestore.Query{Filter: f, Step: by})
}

// batch is periods with so little between them that they are read in one query.
type batch struct {
	since, until time.Time
	cost         int64
}

// plan returns the batches in which to read the candidates between two times, newest first. A batch
// ends once it costs so much.
func (s *search) plan(ctx context.Context, since, until time.Time, by usagestore.Step, endAt int64) (batches []batch, _ error) {
	periods, err := s.candidates(ctx, since, until, by)
	if err != nil || len(periods) == 0 {
		return nil, err
	}
	costs, err := s.costs(ctx, since, until, by)
	for _, g := range periods {
		start, end := by.Period(g.Start, nil)
		cost, gap := costs[start], int64(0)
		if s.filter.EndUser == "" { // or else few of the candidates match
			cost += fetchedCost * g.Requests
		}
		if n := len(batches); n > 0 {
			for t := end; t.Before(batches[n-1].since); _, t = by.Period(t, nil) {
				gap += costs[t]
			}
			if last := &batches[n-1]; last.cost < endAt && gap < queryCost {
				last.since, last.cost = start, last.cost+gap+cost
				continue
			}
		}
		batches = append(batches, batch{start, end, queryCost + cost})
	}
	return batches, err
}

// all returns every match, unless to read them would cost more than an export may.
func (s *search) all(ctx context.Context) (iter.Seq2[usagestore.Event, error], error) {
	batches, err := s.plan(ctx, s.filter.Since, s.filter.Until, usagestore.Day, maxPageCost)
	total := int64(0)
	for _, b := range batches {
		total += b.cost
	}
	if total > maxExportCost {
		return nil, invalid("That export would have to read too many requests. Choose a shorter range, or a key further down.")
	}
	return func(yield func(usagestore.Event, error) bool) {
		for _, b := range batches {
			for e, err := range s.matches(ctx, b.since, b.until, 0) {
				if !yield(e, err) || err != nil {
					return
				}
			}
		}
	}, err
}

// page returns up to so many matches, after the filter's Offset. stoppedAt is zero, unless there are
// fewer and the times before it have not been searched.
func (s *search) page(ctx context.Context, want int) (found []usagestore.Event, stoppedAt time.Time, _ error) {
	batches, stoppedAt, err := s.planPage(ctx)
	if err != nil {
		return nil, stoppedAt, err
	}
	skip, spent := s.filter.Offset, int64(0)
	for _, b := range batches {
		if spent >= maxPageCost {
			return found, b.until, nil
		}
		for e, err := range s.matches(ctx, b.since, b.until, skip+want-len(found)) {
			if err != nil {
				return nil, stoppedAt, err
			}
			if skip > 0 {
				skip--
			} else if found = append(found, e); len(found) == want {
				return found, time.Time{}, nil
			}
		}
		spent += b.cost
	}
	return found, stoppedAt, nil
}

// planPage returns the batches that a page can choose from, and their end if candidates lie before it.
func (s *search) planPage(ctx context.Context) (batches []batch, horizon time.Time, _ error) {
	whole := []batch{{since: s.filter.Since, until: s.filter.Until}}
	if s.indexed() || !s.filter.Since.Before(s.filter.Until) {
		return whole, horizon, nil
	}
	costs, err := s.costs(ctx, s.filter.Since, s.filter.Until, "")
	cost := costs[time.Time{}]
	if s.only != nil {
		cost *= fetchedCost
	}
	if err != nil || cost <= maxPageCost {
		return whole, horizon, err
	}
	days, err := s.candidates(ctx, s.filter.Since, s.filter.Until, usagestore.Day)
	if err != nil || len(days) == 0 {
		return nil, horizon, err
	}
	since, until := days[len(days)-1].Start, days[0].Start.AddDate(0, 0, 1)
	if until.Sub(since) > maxSearchSpan {
		since = until.Add(-maxSearchSpan)
		horizon = since
	}
	batches, err = s.plan(ctx, since, until, usagestore.Hour, batchCost)
	return batches, horizon, err
}
