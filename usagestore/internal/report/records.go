package report

import (
	"iter"
	"slices"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Records is the records of a store without a database, in the order in which they were written.
// The functions that read it need memory only for their results.
type Records = iter.Seq2[*record.Record, error]

// Of reports on records.
func Of(records Records, filter usagestore.Filter) (usagestore.Report, error) {
	clean, err := CleanFilter(filter)
	if err != nil {
		return usagestore.Report{}, err
	}
	builder, limit := NewBuilder(), RecentLimit(clean)
	var newest []*record.Record
	err = each(records, &clean, func(r *record.Record) {
		builder.Add(r.Event.CreatedAt, new(NamesOf(&r.Event)), new(SumsOf(r)))
		newest = append(newest[max(len(newest)+1-limit, 0):], r)
	})
	if err != nil {
		return usagestore.Report{}, err
	}
	report := builder.Report(filter)
	for _, r := range slices.Backward(newest) {
		report.Recent = append(report.Recent, InBrief(r))
	}
	return report, nil
}

// Summarize groups records.
func Summarize(records Records, query usagestore.Query) ([]usagestore.Group, error) {
	query, err := CleanQuery(query)
	if err != nil {
		return nil, err
	}
	summary := NewSummary(query)
	err = each(records, &query.Filter, func(r *record.Record) {
		summary.Add(r.Event.CreatedAt, new(NamesOf(&r.Event)), new(SumsOf(r)))
	})
	if err != nil {
		return nil, err
	}
	return summary.Groups(), nil
}

func each(records Records, filter *usagestore.Filter, take func(*record.Record)) error {
	for r, err := range records {
		if err != nil {
			return err
		}
		if Selects(filter, &r.Event) {
			take(r)
		}
	}
	return nil
}

// Events is [usagestore.Reader.Events] on list, which gets the clean filter and gives the events
// that it selects to yield, in its order, until that returns false.
func Events(filter usagestore.Filter, list func(clean usagestore.Filter, yield func(usagestore.Event) bool) error) iter.Seq2[usagestore.Event, error] {
	return func(yield func(usagestore.Event, error) bool) {
		clean, err := CleanFilter(filter)
		seen, wanted := 0, true
		if err == nil {
			err = list(clean, func(e usagestore.Event) bool {
				if seen++; seen > clean.Offset {
					wanted = yield(e, nil) && seen-clean.Offset != clean.Limit
				}
				return wanted
			})
		}
		if err != nil && wanted {
			yield(usagestore.Event{}, err)
		}
	}
}
