package report

import (
	"cmp"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Builder gathers the sums of a [usagestore.Report]. The totals are those of ByModel.
type Builder struct {
	ByKey, ByModel *Summary
}

// NewBuilder returns an empty builder.
func NewBuilder() Builder {
	by := func(d usagestore.Dimension) *Summary {
		return NewSummary(usagestore.Query{By: []usagestore.Dimension{d}})
	}
	return Builder{by(usagestore.ByKey), by(usagestore.ByModel)}
}

// Add takes the sums of some events of one key and one model.
func (b Builder) Add(at time.Time, names *Names, part *Sums) {
	b.ByKey.Add(at, names, part)
	b.ByModel.Add(at, names, part)
}

// Report returns the report for filter, as the caller gave it, without its recent events.
func (b Builder) Report(filter usagestore.Filter) usagestore.Report {
	total := b.ByModel.Total()
	return usagestore.Report{
		Since:  formatBound(filter.Since),
		Until:  formatBound(filter.Until),
		Totals: total.Totals(),
		ByKey: entries(b.ByKey, func(g *usagestore.Group) usagestore.KeyUsage {
			return usagestore.KeyUsage{APIKeyID: g.APIKeyID, Usage: usageOf(g)}
		}),
		ByModel: entries(b.ByModel, func(g *usagestore.Group) usagestore.ModelUsage {
			return usagestore.ModelUsage{Model: g.Model, Usage: usageOf(g)}
		}),
		Recent: []usagestore.RecentEvent{},
	}
}

func formatBound(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func entries[Entry any](s *Summary, entry func(*usagestore.Group) Entry) []Entry {
	groups := s.Groups()
	list := make([]Entry, len(groups))
	for i := range groups {
		list[i] = entry(&groups[i])
	}
	return list
}

// The slots of [Sums] that a [usagestore.Totals] and a [usagestore.Usage] show.
var (
	TotalsSlots = slotsWhere(func(Measure) bool { return true })
	UsageSlots  = SlotsOf("total_tokens", "audio_seconds", "documents", "pages", "cost_total_usd")
)

func usageOf(g *usagestore.Group) usagestore.Usage {
	return usagestore.Usage{
		Requests: g.Requests, TotalTokens: g.TotalTokens, AudioSeconds: g.AudioSeconds,
		Documents: g.Documents, Pages: g.Pages, TotalCostUSD: g.TotalCostUSD,
	}
}

// RecentLimit returns the most events that the report for filter lists.
func RecentLimit(filter usagestore.Filter) int { return cmp.Or(filter.Limit, 20) }

// InBrief returns r as a report lists it.
func InBrief(r *record.Record) usagestore.RecentEvent {
	e := &r.Event
	orZero := func(n *int64) int64 { return *cmp.Or(n, new(int64)) }
	return usagestore.RecentEvent{
		ID: r.ID, CreatedAt: e.CreatedAt, APIFormat: e.APIFormat, Endpoint: e.Endpoint,
		APIKeyID: e.APIKeyID, Model: e.Model, RequestedModel: e.RequestedModel, NodeID: e.NodeID,
		StatusCode: e.StatusCode, OK: e.OK, InputTokens: e.InputTokens, OutputTokens: e.OutputTokens, TotalTokens: e.TotalTokens,
		CachedTokens: orZero(e.CachedTokens), CacheWriteTokens: orZero(e.CacheWriteTokens), ToolCalls: e.ToolCalls, CostTotalUSD: e.CostTotalUSD,
	}
}
