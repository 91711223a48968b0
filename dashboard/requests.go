package dashboard

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// maxExportEvents bounds the events that an export reads.
const maxExportEvents = 1_000_000

type requestsPage struct {
	Requests      []request
	Newest, Older string // links
	// SearchedTo is where a search stopped before the start of the range, if it did.
	SearchedTo time.Time
}

// requestFilter selects the events that the view's search asks for, newest first.
func (v *view) requestFilter() (usagestore.Filter, error) {
	f := v.filter()
	f.Model, f.EitherModel = "", f.Model
	f.EndUser, f.RequestID, f.NewestFirst = v.Param("user"), v.Param("id"), true
	if f.RequestID != "" { // whoever has an id need not know its day
		f.Since, f.Until = time.Time{}, time.Time{}
	}
	f.Outcome = usagestore.Outcome(strings.ToLower(v.Param("outcome")))
	if f.Outcome != "" && f.Outcome != usagestore.Succeeded && f.Outcome != usagestore.Failed {
		return f, invalid("An outcome is succeeded or failed, and not %q.", v.Param("outcome"))
	}
	return f, nil
}

// timeParam returns the time in a parameter, which is zero if there is none.
func (v *view) timeParam(name string) (time.Time, error) {
	if v.Param(name) == "" {
		return time.Time{}, nil
	}
	t, err := usagestore.ParseTimeIn(v.Param(name), v.Zone)
	if err != nil {
		return t, invalid("%q is not a time like 2026-10-31T12:30:00Z.", v.Param(name))
	}
	return t, nil
}

func (h *handler) showRequests(ctx context.Context, v *view) (reply, error) {
	var page requestsPage
	f, err := v.requestFilter()
	if err != nil {
		return reply{}, err
	}
	before, err := v.timeParam("before")
	if err != nil {
		return reply{}, err
	}
	if !before.IsZero() && (f.Until.IsZero() || before.Before(f.Until)) {
		f.Until, page.Newest = before, v.With()
	}
	if f.Offset, err = v.skip(); err != nil {
		return reply{}, err
	}
	s := search{usage: h.Usage, filter: f, want: pageSize + 1}
	if err := s.run(ctx); err != nil {
		return reply{}, err
	}
	events := s.found
	switch {
	case len(events) > pageSize:
		events = events[:pageSize]
		next := f.NextPage(events)
		page.Older = v.With("before", v.timeCell(next.Until), "skip", strconv.Itoa(next.Offset))
	case !s.stoppedAt.IsZero():
		page.SearchedTo, page.Older = s.stoppedAt, v.With("before", v.timeCell(s.stoppedAt))
	}
	for i := range events {
		page.Requests = append(page.Requests, newRequest(v, &events[i]))
	}
	return show("requests", "Requests", page)
}

func (h *handler) exportRequests(ctx context.Context, v *view, file *csvFile) error {
	f, err := v.requestFilter()
	if err != nil {
		return err
	}
	if f.RequestID == "" {
		candidates := f
		candidates.EndUser = "" // who is in no rollup
		groups, err := h.Usage.Summarize(ctx, usagestore.Query{Filter: candidates})
		if err != nil {
			return err
		}
		if n := sum(groups).Requests; n > maxExportEvents {
			return invalid("That export would read %s requests, and one can read %s. Choose a shorter range or a key further down.", count(n), count(int64(maxExportEvents)))
		}
	}
	f.Limit = 2 * maxExportEvents // far above what has just been counted
	return writeRows(file, v.eventColumns(), h.Usage.Events(ctx, f))
}

// eventColumns are named as in the usage table. The upstream's address and the node are the
// operator's business, and are left out.
func (v *view) eventColumns() []column[usagestore.Event] {
	type event = usagestore.Event
	return []column[event]{
		{"created_at", func(e *event) string { return v.timeCell(e.CreatedAt) }},
		{"request_id", func(e *event) string { return textCell(e.RequestID) }},
		{"api_key_id", func(e *event) string { return textCell(e.APIKeyID) }},
		{"end_user", func(e *event) string { return textCell(e.EndUser) }},
		{"provider", func(e *event) string { return textCell(e.Provider) }},
		{"model", func(e *event) string { return textCell(e.Model) }},
		{"requested_model", func(e *event) string { return textCell(e.RequestedModel) }},
		{"endpoint", func(e *event) string { return textCell(e.Endpoint) }},
		{"status_code", func(e *event) string { return strconv.Itoa(e.StatusCode) }},
		{"ok", func(e *event) string { return strconv.FormatBool(e.OK) }},
		{"error_type", func(e *event) string { return textCell(e.ErrorType) }},
		{"duration_ms", func(e *event) string { return numberCell(e.DurationMS) }},
		{"input_tokens", func(e *event) string { return numberCell(e.InputTokens) }},
		{"output_tokens", func(e *event) string { return numberCell(e.OutputTokens) }},
		{"total_tokens", func(e *event) string { return numberCell(e.TotalTokens) }},
		{"cached_tokens", func(e *event) string { return measuredCell(e.CachedTokens) }},
		{"cache_write_tokens", func(e *event) string { return measuredCell(e.CacheWriteTokens) }},
		{"cost_input_usd", func(e *event) string { return numberCell(e.CostInputUSD) }},
		{"cost_output_usd", func(e *event) string { return numberCell(e.CostOutputUSD) }},
		{"cost_cache_read_usd", func(e *event) string { return measuredCell(e.CostCacheReadUSD) }},
		{"cost_cache_write_usd", func(e *event) string { return measuredCell(e.CostCacheWriteUSD) }},
		{"cost_total_usd", func(e *event) string { return numberCell(e.CostTotalUSD) }},
		{"pricing", func(e *event) string { return textCell(e.Pricing) }},
	}
}
