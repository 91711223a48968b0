package report

import (
	"slices"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Of reports on records in memory, which are in the order of their ids.
func Of(records []*record.Record, filter usagestore.Filter) (usagestore.Report, error) {
	clean, err := normalize(filter)
	if err != nil {
		return usagestore.Report{}, err
	}
	var sums Sums
	recent := []usagestore.RecentEvent{}
	for _, r := range slices.Backward(records) {
		if !selects(clean, &r.Event) {
			continue
		}
		totals := totalsOf(r)
		sums.Add(r.Event.APIKeyID, r.Event.Model, totals)
		if len(recent) < clean.Limit {
			recent = append(recent, inBrief(r, totals))
		}
	}
	report := sums.Report(filter)
	report.Recent = recent
	return report, nil
}

func selects(filter usagestore.Filter, e *usagestore.Event) bool {
	return (filter.APIKeyID == "" || e.APIKeyID == filter.APIKeyID) &&
		(filter.Model == "" || e.Model == filter.Model) &&
		!e.CreatedAt.Before(filter.Since) &&
		(filter.Until.IsZero() || e.CreatedAt.Before(filter.Until))
}

func totalsOf(r *record.Record) *usagestore.Totals {
	totals, row := &usagestore.Totals{Requests: 1}, r.Row(record.AllColumns)
	for _, m := range Measures {
		position, _ := record.AllColumns.Position(m.Column)
		if value, ok := row.Value(position); ok {
			m.In(totals).Set(value)
		}
	}
	return totals
}

func inBrief(r *record.Record, totals *usagestore.Totals) usagestore.RecentEvent {
	e := &r.Event
	return usagestore.RecentEvent{
		ID: r.ID, CreatedAt: e.CreatedAt, APIFormat: e.APIFormat, Endpoint: e.Endpoint,
		APIKeyID: e.APIKeyID, Model: e.Model, RequestedModel: e.RequestedModel, NodeID: e.NodeID,
		StatusCode: e.StatusCode, OK: e.OK, InputTokens: e.InputTokens, OutputTokens: e.OutputTokens, TotalTokens: e.TotalTokens,
		CachedTokens: totals.CachedTokens, CacheWriteTokens: totals.CacheWriteTokens, ToolCalls: e.ToolCalls, CostTotalUSD: e.CostTotalUSD,
	}
}
