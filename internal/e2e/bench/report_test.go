package bench_test

import (
	"context"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

var millions = flag.Int("millions", 10, "rows of the larger table for sums, in millions")

var firstEvent = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// grow adds the rows from one number to another, a second apart, from 97 keys.
func (p plainStore) grow(from, to int) { p.growWithKeys(from, to, 97) }

// growWithKeys spreads the rows evenly over the keys, which are in teams, and each key's over 5
// models. For rollups that is the worst case: few events have their names and hour in common.
func (p plainStore) growWithKeys(from, to, keys int) {
	series, at := fmt.Sprintf("generate_series(%d::bigint, %d) AS n (i)", from, to-1), "to_timestamp(%d + i)"
	if p.name == "SQLite" {
		series = fmt.Sprintf("(WITH RECURSIVE n (i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i FROM n)", from, to-1)
		at = "strftime('%%Y-%%m-%%dT%%H:%%M:%%SZ', %d + i, 'unixepoch')"
	}
	key := fmt.Sprintf("'team-' || (i * 7919 %% %d %% %d) || '/user-' || (i * 7919 %% %[1]d)", keys, max(keys/100, 7))
	const model = "'model-' || (i * 48271 % 65537 % 5)"
	p.exec(`INSERT INTO usage_events (created_at, request_id, api_format, endpoint, api_key_id, provider, model, requested_model, node_id,
			status_code, ok, duration_ms, input_tokens, output_tokens, total_tokens, cached_tokens, cost_input_usd, cost_output_usd, cost_total_usd)
		SELECT ` + fmt.Sprintf(at, firstEvent.Unix()) + `, 'req_' || (100000000000 + i), 'openai', '/v1/chat/completions', ` + key + `, 'openai',
			` + model + `, ` + model + `, 'node-1', 200, i % 211 <> 0, i % 5000, i % 3000, i % 700, i % 3000 + i % 700, i % 64,
			i % 3000 * 0.0000025, i % 700 * 0.00001, i % 3000 * 0.0000025 + i % 700 * 0.00001 FROM ` + series)
	if p.name == "PostgreSQL" {
		p.exec("VACUUM ANALYZE usage_events")
		p.exec("CHECKPOINT")
	}
}

func BenchmarkReport(b *testing.B) {
	for _, keys := range []int{97, 10_000} {
		b.Run(fmt.Sprint(keys, "keys"), func(b *testing.B) {
			onBothBackends(b, func(b *testing.B, plain plainStore, _ func(float64, float64) float64) {
				var onFewRows seconds
				rows := 0
				for _, size := range []int{10_000, 1_000_000, *millions * 1_000_000} {
					if size <= rows {
						continue
					}
					plain.growWithKeys(rows, size, keys)
					store := newStore(b, dbi.Config{DSN: plain.dsn})
					build := timed(func() { check(store.Rebuild(context.Background(), nil)) })
					if rows = size; onFewRows == 0 {
						onFewRows = teamsMonth(store)
					} else {
						row(fmt.Sprintf("**%s, %d million rows, %d keys**: `Rebuild`", plain.name, rows/1e6, keys), duration(build), "", "", "", true)
						measureSums(plain, store, rows, onFewRows)
					}
					check(store.Close(context.Background()))
				}
			})
		})
	}
}

func summing(reader usagestore.Reader, q usagestore.Query) seconds {
	return interleave(9, func() seconds { return timed(func() { must(reader.Summarize(context.Background(), q)) }) })[0]
}

func teamsMonth(reader usagestore.Reader) seconds {
	return summing(reader, usagestore.Query{Filter: usagestore.Filter{Under: "team-3", Since: firstEvent, Until: firstEvent.AddDate(0, 1, 0)}})
}

// measureSums prints the rows for one table. A scan is slow, so it is timed once.
func measureSums(plain plainStore, reader usagestore.Reader, rows int, onFewRows seconds) {
	ctx := context.Background()
	const sums = `count(*), sum(input_tokens), sum(output_tokens), sum(total_tokens), sum(cached_tokens), sum(cache_write_tokens),
		sum(tool_calls), sum(audio_seconds), sum(documents), sum(pages), sum(cost_total_usd)`
	groups, localDay := "api_key_id, model", "date_trunc('day', created_at AT TIME ZONE 'Asia/Kolkata'), model"
	if plain.name == "SQLite" { // whose planner would rather walk an index, which is slower
		groups, localDay = "+api_key_id, +model", "date(created_at, '+330 minutes'), +model"
	}
	scan := func(groups string) seconds {
		return timed(func() { plain.query("SELECT " + groups + ", " + sums + " FROM usage_events GROUP BY " + groups) })
	}

	byDay := scan(localDay) // which also warms the caches
	byKeyAndModel, day := scan(groups), firstEvent.AddDate(0, 0, 7)
	for _, c := range []struct {
		name   string
		filter usagestore.Filter
	}{
		{"`Report`", usagestore.Filter{}},
		{"The same for one key", usagestore.Filter{APIKeyID: "team-3/user-3"}},
		{"The same for one team", usagestore.Filter{Under: "team-3"}},
		{"The same for one model", usagestore.Filter{Model: "model-3"}},
		{"The same for one model and day", usagestore.Filter{Model: "model-3", Since: day, Until: day.AddDate(0, 0, 1)}},
	} {
		t := interleave(9, func() seconds { return timed(func() { must(reader.Report(ctx, c.filter)) }) })
		compare(c.name, "one `GROUP BY`", 50, t[0], byKeyAndModel)
	}

	kolkata := must(time.LoadLocation("Asia/Kolkata"))
	days := usagestore.Query{By: []usagestore.Dimension{usagestore.ByModel}, Step: usagestore.Day, Zone: kolkata}
	compare("Days by model, in Asia/Kolkata", "by a scan", 10, summing(reader, days), byDay)
	atMost("A team's spend in a month", "on 10,000 rows", 2, teamsMonth(reader), onFewRows)

	listed, before, peak := min(rows, 1_000_000), liveHeap(), 0.0
	listing := timed(func() {
		n := 0
		for _, err := range reader.Events(ctx, usagestore.Filter{Limit: listed}) {
			if check(err); n%(listed/4) == 1000 {
				peak = max(peak, liveHeap()-before)
			}
			n++
		}
	})
	row(fmt.Sprintf("`Events`, for each of a million (live heap %.0f MB)", peak/1e6), duration(listing/float64(listed)), "", "", "", true)
}

func BenchmarkPrune(b *testing.B) {
	const rows = 500_000
	onBothBackends(b, func(b *testing.B, plain plainStore, _ func(float64, float64) float64) {
		plain.grow(0, rows)
		ctx, store := context.Background(), newStore(b, dbi.Config{DSN: plain.dsn})
		check(store.UpdateRollups(ctx, nil))
		var longest seconds
		done, writer := make(chan struct{}), newStore(b, dbi.Config{DSN: plain.dsn})
		var took seconds
		go func() {
			defer close(done)
			took = timed(func() { must(store.Prune(ctx, time.Now())) })
		}()
		for write := storing(writer); !testserver.Happened(done); time.Sleep(10 * time.Millisecond) {
			longest = max(longest, timed(func() { write(0) }))
		}
		row("`Prune`, for each of 500,000 events, and another store's longest write meanwhile, "+plain.name, duration(took/rows)+", "+duration(longest), "", "", "", true)
	})
}
