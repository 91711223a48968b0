package dashboard

import (
	"context"
	"slices"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// The cost of a search is counted in events that are read in the order of time.
const (
	// maxSearchCost is what one page may spend.
	maxSearchCost = 100_000
	// queryCost is that of asking at all, and keyedCost that of an event that is reached by its key.
	queryCost, keyedCost = 2000, 50
	// batchCost is up to where hours that follow each other are read together.
	batchCost = 10_000
	// maxSearchSpan is how far back one page looks from the newest day that can have a match.
	maxSearchSpan = 31 * 24 * time.Hour
)

// search finds the newest events of a filter, at a bounded cost.
//
// Only times, keys and request ids have indexes, so to look for a mistyped model or a rare end user
// is to read the whole range. A search asks the rollups which hours can have a match, reads those
// alone, and stops when it has spent what a page may.
type search struct {
	usage  usagestore.Reader
	filter usagestore.Filter
	want   int

	found []usagestore.Event
	// stoppedAt is zero, unless matches before it have not been looked for.
	stoppedAt time.Time
}

func (s *search) run(ctx context.Context) error {
	f := s.filter
	if f.RequestID != "" || f.EitherModel+f.Provider+f.EndUser == "" && f.Outcome == "" || !f.Since.Before(f.Until) {
		return s.read(ctx, f.Since, f.Until)
	}
	whole, err := s.costs(ctx, f.Since, f.Until, "")
	if err != nil {
		return err
	}
	if whole[time.Time{}] <= maxSearchCost {
		return s.read(ctx, f.Since, f.Until)
	}

	f.EndUser, f.Offset = "", 0 // what is left is in the rollups
	days, err := s.count(ctx, f, f.Since, f.Until, usagestore.Day)
	if err != nil || len(days) == 0 {
		return err
	}
	until := days[len(days)-1].Start.AddDate(0, 0, 1)
	since := latest(days[0].Start, until.Add(-maxSearchSpan))
	if since.After(days[0].Start) {
		s.stoppedAt = since
	}
	return s.readHours(ctx, f, since, until)
}

// readHours reads the hours in which candidates selects anything, newest first.
func (s *search) readHours(ctx context.Context, candidates usagestore.Filter, since, until time.Time) error {
	hours, err := s.count(ctx, candidates, since, until, usagestore.Hour)
	if err != nil {
		return err
	}
	costs, err := s.costs(ctx, since, until, usagestore.Hour)
	if err != nil {
		return err
	}
	slices.Reverse(hours)
	hours = slices.DeleteFunc(hours, func(g group) bool {
		return !g.Start.Before(s.filter.Until) || !g.Start.Add(time.Hour).After(s.filter.Since)
	})
	for spent := int64(0); len(hours) > 0 && len(s.found) < s.want; {
		end := hours[0].Start.Add(time.Hour)
		if spent >= maxSearchCost {
			s.stoppedAt = end
			break
		}
		start, cost := end, int64(queryCost)
		for len(hours) > 0 && cost < batchCost && start.Sub(hours[0].Start) == time.Hour {
			start, hours = hours[0].Start, hours[1:]
			cost += costs[start.UTC()]
		}
		if err := s.read(ctx, latest(start, s.filter.Since), earliest(end, s.filter.Until)); err != nil {
			return err
		}
		spent += cost
	}
	return nil
}

// costs returns what it costs to read each period, by its start in UTC.
func (s *search) costs(ctx context.Context, since, until time.Time, by usagestore.Step) (map[time.Time]int64, error) {
	costs := map[time.Time]int64{}
	all, err := s.count(ctx, usagestore.Filter{}, since, until, by)
	for _, g := range all {
		costs[g.Start.UTC()] = g.Requests
	}
	if err != nil || s.filter.Under == "" {
		return costs, err
	}
	own, err := s.count(ctx, usagestore.Filter{Under: s.filter.Under}, since, until, by)
	keyed := map[time.Time]int64{}
	for _, g := range own {
		keyed[g.Start.UTC()] = min(costs[g.Start.UTC()], keyedCost*g.Requests)
	}
	return keyed, err
}

// count sums up whole days of UTC, which the rollups have ready.
func (s *search) count(ctx context.Context, f usagestore.Filter, since, until time.Time, by usagestore.Step) ([]group, error) {
	f.Since, _ = usagestore.Day.Period(since, nil)
	_, f.Until = usagestore.Day.Period(until.Add(-time.Nanosecond), nil)
	return s.usage.Summarize(ctx, usagestore.Query{Filter: f, Step: by})
}

// read adds the matches between two times, after those that the filter's Offset still skips.
func (s *search) read(ctx context.Context, since, until time.Time) error {
	f := s.filter
	f.Since, f.Until, f.Offset, f.Limit = since, until, 0, f.Offset+s.want-len(s.found)
	for e, err := range s.usage.Events(ctx, f) {
		switch {
		case err != nil:
			return err
		case s.filter.Offset > 0:
			s.filter.Offset--
		default:
			s.found = append(s.found, e)
		}
	}
	return nil
}
