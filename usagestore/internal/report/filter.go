package report

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/usagestore"
)

// EndOfTime is the last instant whose text sorts properly.
var EndOfTime = time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC)

// CleanFilter checks a filter, and cleans it as events are cleaned.
func CleanFilter(f usagestore.Filter) (usagestore.Filter, error) {
	switch {
	case f.Limit < 0:
		return f, errors.New("Filter.Limit is negative")
	case f.Offset < 0:
		return f, errors.New("Filter.Offset is negative")
	case f.Outcome != "" && f.Outcome != usagestore.Succeeded && f.Outcome != usagestore.Failed:
		return f, fmt.Errorf("Filter.Outcome is %q, and neither %q nor %q", f.Outcome, usagestore.Succeeded, usagestore.Failed)
	}
	for _, text := range []*string{&f.APIKeyID, &f.Under, &f.Model, &f.RequestedModel, &f.EitherModel, &f.Provider, &f.EndUser, &f.RequestID} {
		*text = column.CleanKey(*text)
	}
	for _, bound := range []*time.Time{&f.Since, &f.Until} {
		switch {
		case bound.After(EndOfTime):
			*bound = EndOfTime
		case bound.Before(time.Time{}):
			*bound = time.Time{}.Add(1)
		}
		*bound = bound.UTC().Add(time.Microsecond - 1).Truncate(time.Microsecond) // events have whole microseconds
	}
	return f, nil
}

var (
	dimensions = []usagestore.Dimension{usagestore.ByKey, usagestore.ByModel, usagestore.ByRequestedModel, usagestore.ByProvider, usagestore.ByEndUser}
	steps      = []usagestore.Step{usagestore.Hour, usagestore.Day, usagestore.Week, usagestore.Month}
)

// CleanQuery is [CleanFilter] for a query. It leaves each dimension in By once.
func CleanQuery(q usagestore.Query) (_ usagestore.Query, err error) {
	for _, d := range q.By {
		if !slices.Contains(dimensions, d) {
			return q, fmt.Errorf("Query.By has %q, which is none of %q", d, dimensions)
		}
	}
	switch {
	case q.Step != "" && !slices.Contains(steps, q.Step):
		return q, fmt.Errorf("Query.Step is %q, which is none of %q", q.Step, steps)
	case q.Depth < 0:
		return q, errors.New("Query.Depth is negative")
	}
	q.By = slices.Compact(slices.Sorted(slices.Values(q.By)))
	q.Filter, err = CleanFilter(q.Filter)
	return q, err
}

// Selects reports whether a clean filter selects e.
func Selects(f *usagestore.Filter, e *usagestore.Event) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return !e.CreatedAt.Before(f.Since) && (f.Until.IsZero() || e.CreatedAt.Before(f.Until)) &&
		is(f.APIKeyID, e.APIKeyID) && keytree.Under(e.APIKeyID, f.Under) &&
		is(f.Model, e.Model) && is(f.RequestedModel, e.RequestedModel) &&
		(is(f.EitherModel, e.Model) || f.EitherModel == e.RequestedModel) &&
		is(f.Provider, e.Provider) && is(f.EndUser, e.EndUser) && is(f.RequestID, e.RequestID) &&
		(f.Outcome == "" || e.OK == (f.Outcome == usagestore.Succeeded))
}
