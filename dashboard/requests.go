package dashboard

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

type requestsPage struct {
	Requests      []request
	Newest, Older string // links
	// SearchedTo is where a search stopped before the start of the range, if it did.
	SearchedTo time.Time
	// Pruned says that the range begins in days whose events are gone.
	Pruned bool
}

// newSearch returns the one that the view asks for.
func (h *handler) newSearch(v *view) (*search, error) {
	s := &search{usage: h.Usage, filter: v.filter()}
	f := &s.filter
	f.Model, f.EitherModel = "", f.Model
	f.EndUser, f.RequestID, f.NewestFirst = v.Param("user"), v.Param("id"), true
	if f.RequestID != "" { // whoever has an id need not know its day
		f.Since, f.Until = time.Time{}, time.Time{}
	}
	switch outcome := usagestore.Outcome(strings.ToLower(v.Param("outcome"))); outcome {
	case "", usagestore.Succeeded, usagestore.Failed:
		f.Outcome = outcome
	case "estimated":
		s.only = isEstimated
	case "unpriced":
		s.only = isUnpriced
	default:
		return nil, invalid("An outcome is succeeded, failed, estimated or unpriced, and not %q.", v.Param("outcome"))
	}
	return s, nil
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
	s, err := h.newSearch(v)
	if err != nil {
		return reply{}, err
	}
	f := &s.filter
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
	events, stoppedAt, err := s.page(ctx, pageSize+1)
	switch {
	case err != nil:
		return reply{}, err
	case len(events) > pageSize:
		events = events[:pageSize]
		next := f.NextPage(events)
		page.Older = v.With("before", v.timeCell(next.Until), "skip", strconv.Itoa(next.Offset))
	case !stoppedAt.IsZero():
		page.SearchedTo, page.Older = stoppedAt, v.With("before", v.timeCell(stoppedAt))
	}
	for i := range events {
		page.Requests = append(page.Requests, newRequest(v, &events[i]))
	}
	page.Pruned = f.RequestID == "" && h.pruned(ctx, f.Since)
	return show("requests", "Requests", page)
}

// pruned reports whether the events of an instant are gone. A sum for an end user needs them.
func (h *handler) pruned(ctx context.Context, at time.Time) bool {
	_, err := h.Usage.Summarize(ctx, usagestore.Query{Filter: usagestore.Filter{Since: at, Until: at.Add(time.Second), EndUser: "anyone"}})
	return errors.Is(err, usagestore.ErrPruned)
}

func (h *handler) exportRequests(ctx context.Context, v *view, file *csvFile) error {
	s, err := h.newSearch(v)
	if err != nil {
		return err
	}
	events := s.matches(ctx, time.Time{}, time.Time{}, 0)
	if s.filter.RequestID == "" {
		if events, err = s.all(ctx); err != nil {
			return err
		}
	}
	return writeRows(file, v.eventColumns(), events)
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
