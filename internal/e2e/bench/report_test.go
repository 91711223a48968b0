package bench_test

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

var millions = flag.Int("millions", 10, "rows of the larger table for reports, in millions")

var firstEvent = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// grow adds the rows from one number to another, a second apart, from 97 customers
// and on 5 models.
func (p plainStore) grow(from, to int) {
	series, at := fmt.Sprintf("generate_series(%d, %d) AS n (i)", from, to-1), "to_timestamp(%d + i)"
	if p.name == "SQLite" {
		series = fmt.Sprintf("(WITH RECURSIVE n (i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i FROM n)", from, to-1)
		at = "strftime('%%Y-%%m-%%dT%%H:%%M:%%SZ', %d + i, 'unixepoch')"
	}
	p.exec(`INSERT INTO usage_events (created_at, request_id, api_format, endpoint, api_key_id, provider, model, requested_model, node_id,
			status_code, ok, duration_ms, input_tokens, output_tokens, total_tokens, cached_tokens, cost_input_usd, cost_output_usd, cost_total_usd)
		SELECT ` + fmt.Sprintf(at, firstEvent.Unix()) + `, 'req_' || (100000000000 + i), 'openai', '/v1/chat/completions', 'customer-' || (i % 97), 'openai',
			'model-' || (i % 5), 'model-' || (i % 5), 'node-1', 200, true, i % 5000, i % 3000, i % 700, i % 3000 + i % 700, i % 64,
			i % 3000 * 0.0000025, i % 700 * 0.00001, i % 3000 * 0.0000025 + i % 700 * 0.00001 FROM ` + series)
	if p.name == "PostgreSQL" {
		p.exec("VACUUM ANALYZE usage_events")
		p.exec("CHECKPOINT")
	}
}

// report runs the queries of the Perl module: totals, by key, by model, and recent.
func (p plainStore) report(filter usagestore.Filter) {
	terms, args := []string{"true"}, []any{}
	add := func(term, value string) {
		args = append(args, value)
		terms = append(terms, fmt.Sprint(term, len(args)))
	}
	if !filter.Since.IsZero() {
		add("created_at >= $", filter.Since.Format(time.RFC3339))
	}
	if filter.APIKeyID != "" {
		add("api_key_id = $", filter.APIKeyID)
	}
	if filter.Model != "" {
		add("model = $", filter.Model)
	}
	from := " FROM usage_events WHERE " + strings.Join(terms, " AND ")
	const sums = "count(*), sum(total_tokens), sum(audio_seconds), sum(documents), sum(pages), sum(cost_total_usd)"
	p.query("SELECT "+sums+", sum(input_tokens), sum(output_tokens), sum(cached_tokens), sum(cache_write_tokens), sum(tool_calls)"+from, args...)
	for _, group := range []string{"api_key_id", "model"} {
		p.query("SELECT "+group+", "+sums+from+" GROUP BY 1 ORDER BY 7 DESC, 2 DESC, 1", args...)
	}
	p.query("SELECT *"+from+" ORDER BY id DESC LIMIT 20", args...)
}

func BenchmarkReport(b *testing.B) {
	onBothBackends(b, func(b *testing.B, plain plainStore, pick func(float64, float64) float64) {
		ctx, rows := context.Background(), 0
		for _, size := range []int{1_000_000, *millions * 1_000_000} {
			if size <= rows {
				continue
			}
			plain.grow(rows, size)
			rounds := map[bool]int{true: 5, false: 1}[rows == 0]
			rows = size
			store := newStore(b, dbi.Config{DSN: plain.dsn})
			prepare := timed(func() { check(store.Prepare(ctx)) })
			race := func(filter usagestore.Filter) []seconds {
				return interleave(rounds,
					func() seconds { return timed(func() { must(store.Report(ctx, filter)) }) },
					func() seconds { return timed(func() { plain.report(filter) }) })
			}

			t := race(usagestore.Filter{})
			compare(fmt.Sprintf("`Report`, %d million rows, %s", rows/1e6, plain.name), "Perl's queries", pick(1.2, 2), t[0], t[1])
			lastDay := firstEvent.Add(time.Duration(rows-86400) * time.Second)
			for _, c := range []struct {
				name   string
				filter usagestore.Filter
			}{
				{"the last day", usagestore.Filter{Since: lastDay}},
				{"one key", usagestore.Filter{APIKeyID: "customer-7"}},
				{"one model", usagestore.Filter{Model: "model-3"}},
				{"all three", usagestore.Filter{Since: lastDay, APIKeyID: "customer-7", Model: "model-3"}},
			} {
				t := race(c.filter)
				compare("The same for "+c.name, "the same", 1, t[0], t[1])
			}
			row("`Prepare` on that table, with connecting", duration(prepare), "", "", "", true)
		}
	})
}
