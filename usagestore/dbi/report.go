package dbi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/usagestore"
)

// Report implements [usagestore.UsageStore]. It does not count the events that are
// still in the spool, and takes as long as ctx allows.
func (s *Store) Report(ctx context.Context, filter usagestore.Filter) (usagestore.Report, error) {
	if filter.Limit < 0 {
		return usagestore.Report{}, errors.New("dbi: Filter.Limit is negative")
	}
	for _, b := range s.queue.flush(false) { // a loss is for OnLost to hear of
		if err := wait(ctx, b.settled); err != nil {
			return usagestore.Report{}, err
		}
	}

	report := usagestore.Report{
		Backend: string(s.config.Backend),
		DBPath:  s.config.Path,
		Since:   formatBound(filter.Since),
		Until:   formatBound(filter.Until),
	}
	where := newConditions(filter, s.db.dialect())
	err := s.use(ctx, reading, func(ctx context.Context) error {
		return s.db.read(ctx, func(tx session) error {
			sums := newSums()
			if err := sums.query(ctx, tx, s.db.dialect(), where); err != nil {
				return err
			}
			sums.fill(&report)

			var err error
			report.Recent, err = recent(ctx, tx, s.db.dialect(), where, min(int64(cmp.Or(filter.Limit, 20)), report.Totals.Requests))
			return err
		})
	})
	if err != nil {
		return usagestore.Report{}, err
	}
	return report, nil
}

func formatBound(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// conditions is a WHERE clause and its arguments.
type conditions struct {
	terms []string
	args  []any
}

func newConditions(filter usagestore.Filter, d *dialect) conditions {
	var c conditions
	// Events were cleaned, and their times are whole microseconds.
	if filter.APIKeyID != "" {
		c.add("api_key_id = ?", column.CleanKey(filter.APIKeyID))
	}
	if filter.Model != "" {
		c.add("model = ?", column.CleanKey(filter.Model))
	}
	for _, bound := range []*time.Time{&filter.Since, &filter.Until} {
		if bound.After(endOfTime) {
			*bound = endOfTime
		}
		*bound = bound.UTC().Add(time.Microsecond - 1).Truncate(time.Microsecond)
	}
	d.timeRange(&c, filter)
	return c
}

// endOfTime is the last instant whose text sorts properly.
var endOfTime = time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC)

// add appends a term with a question mark for each of its arguments.
func (c *conditions) add(term string, args ...string) {
	for _, arg := range args {
		c.args = append(c.args, arg)
		term = strings.Replace(term, "?", "$"+strconv.Itoa(len(c.args)), 1)
	}
	c.terms = append(c.terms, term)
}

func (c *conditions) String() string {
	if len(c.terms) == 0 {
		return ""
	}
	return "WHERE " + strings.Join(c.terms, " AND ")
}

// sums folds the groups of one scan, by key and model together, into the three
// parts of a report.
type sums struct {
	totals         usagestore.Totals
	byKey, byModel map[string]usagestore.Usage
}

func newSums() *sums {
	return &sums{byKey: map[string]usagestore.Usage{}, byModel: map[string]usagestore.Usage{}}
}

func (s *sums) query(ctx context.Context, tx session, d *dialect, where conditions) error {
	var key, model string
	var t usagestore.Totals
	const whole, fraction = "BIGINT", "DOUBLE PRECISION"
	selected, dest := "COALESCE(api_key_id, ''), COALESCE(model, ''), count(*)", []any{&key, &model, &t.Requests}
	for _, sum := range []struct {
		column, as string
		to         any
	}{
		{"input_tokens", whole, &t.InputTokens},
		{"output_tokens", whole, &t.OutputTokens},
		{"total_tokens", whole, &t.TotalTokens},
		{"cached_tokens", whole, &t.CachedTokens},
		{"cache_write_tokens", whole, &t.CacheWriteTokens},
		{"tool_calls", whole, &t.ToolCalls},
		{"documents", whole, &t.Documents},
		{"pages", whole, &t.Pages},
		{"audio_seconds", fraction, &t.AudioSeconds},
		{"cost_total_usd", fraction, &t.TotalCostUSD},
	} {
		selected += fmt.Sprintf(", CAST(COALESCE(sum(%s), 0) AS %s)", sum.column, sum.as)
		dest = append(dest, sum.to)
	}
	query := fmt.Sprintf("SELECT %s FROM usage_events %s GROUP BY %s", selected, &where, d.keyAndModel)
	return tx.query(ctx, query, where.args, dest, func() { s.add(key, model, &t) })
}

func (s *sums) add(key, model string, t *usagestore.Totals) {
	s.totals.Requests += t.Requests
	s.totals.InputTokens += t.InputTokens
	s.totals.OutputTokens += t.OutputTokens
	s.totals.TotalTokens += t.TotalTokens
	s.totals.CachedTokens += t.CachedTokens
	s.totals.CacheWriteTokens += t.CacheWriteTokens
	s.totals.ToolCalls += t.ToolCalls
	s.totals.Documents += t.Documents
	s.totals.Pages += t.Pages
	s.totals.AudioSeconds += t.AudioSeconds
	s.totals.TotalCostUSD += t.TotalCostUSD
	s.byKey[key] = plus(s.byKey[key], t)
	s.byModel[model] = plus(s.byModel[model], t)
}

func plus(u usagestore.Usage, t *usagestore.Totals) usagestore.Usage {
	u.Requests += t.Requests
	u.TotalTokens += t.TotalTokens
	u.Documents += t.Documents
	u.Pages += t.Pages
	u.AudioSeconds += t.AudioSeconds
	u.TotalCostUSD += t.TotalCostUSD
	return u
}

func (s *sums) fill(report *usagestore.Report) {
	report.Totals = s.totals
	report.ByKey = ranked(s.byKey, func(key string, u usagestore.Usage) usagestore.KeyUsage {
		return usagestore.KeyUsage{APIKeyID: key, Usage: u}
	})
	report.ByModel = ranked(s.byModel, func(model string, u usagestore.Usage) usagestore.ModelUsage {
		return usagestore.ModelUsage{Model: model, Usage: u}
	})
}

func ranked[Group any](usage map[string]usagestore.Usage, group func(string, usagestore.Usage) Group) []Group {
	named := make([]usagestore.KeyUsage, 0, len(usage))
	for name, u := range usage {
		named = append(named, usagestore.KeyUsage{APIKeyID: name, Usage: u})
	}
	slices.SortFunc(named, func(a, b usagestore.KeyUsage) int {
		return cmp.Or(cmp.Compare(b.TotalCostUSD, a.TotalCostUSD), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.APIKeyID, b.APIKeyID))
	})
	groups := make([]Group, len(named))
	for i, n := range named {
		groups[i] = group(n.APIKeyID, n.Usage)
	}
	return groups
}

func recent(ctx context.Context, tx session, d *dialect, where conditions, limit int64) ([]usagestore.RecentEvent, error) {
	events := []usagestore.RecentEvent{}
	if limit == 0 {
		return events, nil
	}
	var e usagestore.RecentEvent
	var createdAt string
	query := fmt.Sprintf(`SELECT id, COALESCE(%s, ''), COALESCE(api_format, ''), COALESCE(endpoint, ''),
		COALESCE(api_key_id, ''), COALESCE(model, ''), COALESCE(requested_model, ''), COALESCE(node_id, ''),
		COALESCE(status_code, 0), ok, input_tokens, output_tokens, total_tokens,
		COALESCE(cached_tokens, 0), COALESCE(cache_write_tokens, 0), tool_calls, cost_total_usd
		FROM usage_events %s ORDER BY id DESC LIMIT %d`, d.createdAtText, &where, limit)
	dest := []any{
		&e.ID, &createdAt, &e.APIFormat, &e.Endpoint,
		&e.APIKeyID, &e.Model, &e.RequestedModel, &e.NodeID,
		&e.StatusCode, &e.OK, &e.InputTokens, &e.OutputTokens, &e.TotalTokens,
		&e.CachedTokens, &e.CacheWriteTokens, &e.ToolCalls, &e.CostTotalUSD,
	}
	err := tx.query(ctx, query, where.args, dest, func() {
		e.CreatedAt, _ = instant.Parse(createdAt) // zero, if another program wrote something else
		events = append(events, e)
	})
	return events, err
}
