package usagetest

import (
	"context"
	"iter"
	"slices"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

var _ usagestore.Reader = (*Store)(nil)

// Report implements [usagestore.Reader]. Its Backend is "memory".
func (s *Store) Report(_ context.Context, filter usagestore.Filter) (usagestore.Report, error) {
	result, err := report.Of(s.each, filter)
	if err == nil {
		result.Backend = "memory"
	}
	return result, err
}

// Summarize implements [usagestore.Reader].
func (s *Store) Summarize(_ context.Context, query usagestore.Query) ([]usagestore.Group, error) {
	return report.Summarize(s.each, query)
}

// Events implements [usagestore.Reader].
func (s *Store) Events(_ context.Context, filter usagestore.Filter) iter.Seq2[usagestore.Event, error] {
	return report.Events(filter, func(filter usagestore.Filter, yield func(usagestore.Event) bool) error {
		var selected []*record.Record
		for r, err := range s.each {
			if err != nil {
				return err
			}
			if report.Selects(&filter, &r.Event) {
				selected = append(selected, r)
			}
		}
		slices.SortStableFunc(selected, func(a, b *record.Record) int { return a.Event.CreatedAt.Compare(b.Event.CreatedAt) })
		if filter.NewestFirst {
			slices.Reverse(selected)
		}
		for _, r := range selected {
			if !yield(eventOf(r)) {
				break
			}
		}
		return nil
	})
}

// each yields the records that the store has now.
func (s *Store) each(yield func(*record.Record, error) bool) {
	s.mu.Lock()
	records, err := s.records, s.check()
	s.mu.Unlock()
	if err != nil {
		yield(nil, err)
		return
	}
	for _, r := range records {
		if !yield(r, nil) {
			return
		}
	}
}

// eventOf returns the event of r, with pointers of its own.
func eventOf(r *record.Record) usagestore.Event { return record.New(&r.Event).Event }
