package report

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// Query is a report that is to be read from usage_events.
type Query struct {
	filter  usagestore.Filter // as the caller gave it
	dialect *database.Dialect
	limit   int
	terms   []string
	args    []any
}

// NewQuery checks a filter, and translates it.
func NewQuery(filter usagestore.Filter, d *database.Dialect) (*Query, error) {
	clean, err := CleanFilter(filter)
	if err != nil {
		return nil, err
	}
	q := &Query{filter: filter, dialect: d, limit: RecentLimit(clean)}
	if clean.APIKeyID != "" {
		q.require("api_key_id = ?", []string{clean.APIKeyID})
	}
	if clean.Model != "" {
		q.require("model = ?", []string{clean.Model})
	}
	if !clean.Since.IsZero() {
		q.require(d.Since(clean.Since))
	}
	if !clean.Until.IsZero() {
		q.require(d.Until(clean.Until))
	}
	return q, nil
}

// require adds a condition that has a question mark for each of its arguments.
func (q *Query) require(term string, args []string) {
	for _, arg := range args {
		q.args = append(q.args, arg)
		term = strings.Replace(term, "?", "$"+strconv.Itoa(len(q.args)), 1)
	}
	q.terms = append(q.terms, term)
}

func (q *Query) where() string {
	if len(q.terms) == 0 {
		return ""
	}
	return "WHERE " + strings.Join(q.terms, " AND ")
}

// Run reads the report. Its parts agree if tx is a snapshot.
func (q *Query) Run(ctx context.Context, tx database.Session) (usagestore.Report, error) {
	sums, err := q.sum(ctx, tx)
	if err != nil {
		return usagestore.Report{}, err
	}
	report := sums.Report(q.filter)
	if limit := min(int64(q.limit), report.Totals.Requests); limit > 0 {
		report.Recent, err = q.recent(ctx, tx, limit)
	}
	return report, err
}

// sum scans the table once, grouped by key and model together.
func (q *Query) sum(ctx context.Context, tx database.Session) (Builder, error) {
	var names Names
	var part Sums
	var fractions [Slots]float64
	selected := []string{"COALESCE(api_key_id, '')", "COALESCE(model, '')", "count(*)"}
	dest := []any{&names.Key, &names.Model, &part[Requests]}
	for _, m := range Measures {
		kind, into := "BIGINT", any(&part[m.Slot])
		if m.Fraction {
			kind, into = "DOUBLE PRECISION", &fractions[m.Slot]
		}
		selected = append(selected, fmt.Sprintf("CAST(COALESCE(sum(%s), 0) AS %s)", m.Column, kind))
		dest = append(dest, into)
	}
	query := fmt.Sprintf("SELECT %s FROM usage_events %s GROUP BY %s", strings.Join(selected, ", "), q.where(), q.dialect.KeyAndModel)
	sums := NewBuilder()
	return sums, tx.Query(ctx, query, q.args, dest, func() {
		for _, m := range Measures {
			if m.Fraction {
				part[m.Slot], part[m.Slot+1] = split(fractions[m.Slot])
			}
		}
		sums.Add(q.filter.Since, &names, &part)
	})
}

func (q *Query) recent(ctx context.Context, tx database.Session, limit int64) (events []usagestore.RecentEvent, err error) {
	var e usagestore.RecentEvent
	var createdAt string
	query := fmt.Sprintf(`SELECT id, COALESCE(%s, ''), COALESCE(api_format, ''), COALESCE(endpoint, ''),
		COALESCE(api_key_id, ''), COALESCE(model, ''), COALESCE(requested_model, ''), COALESCE(node_id, ''),
		COALESCE(status_code, 0), ok, input_tokens, output_tokens, total_tokens,
		COALESCE(cached_tokens, 0), COALESCE(cache_write_tokens, 0), tool_calls, cost_total_usd
		FROM usage_events %s ORDER BY id DESC LIMIT %d`, q.dialect.CreatedAtText, q.where(), limit)
	dest := []any{
		&e.ID, &createdAt, &e.APIFormat, &e.Endpoint,
		&e.APIKeyID, &e.Model, &e.RequestedModel, &e.NodeID,
		&e.StatusCode, &e.OK, &e.InputTokens, &e.OutputTokens, &e.TotalTokens,
		&e.CachedTokens, &e.CacheWriteTokens, &e.ToolCalls, &e.CostTotalUSD,
	}
	err = tx.Query(ctx, query, q.args, dest, func() {
		e.CreatedAt, _ = instant.Parse(createdAt) // zero, if another program wrote something else
		events = append(events, e)
	})
	return events, err
}
