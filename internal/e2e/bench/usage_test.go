package bench_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tollgate/tollgate/internal/testserver"
	schemas "github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func newEvent(i int) usagestore.Event {
	model := [...]string{"gpt-4o", "gpt-4o-mini", "claude-sonnet", "llama3:8b", "qwen3"}[i%5]
	input, output := int64(100+i%3000), int64(10+i%700)
	return usagestore.Event{
		CreatedAt: time.Now(), RequestID: usagestore.NewRequestID(), APIFormat: "openai", Endpoint: "/v1/chat/completions",
		APIKeyID: customers[i%len(customers)], Provider: "openai", Model: model, RequestedModel: model, NodeID: "node-1",
		StatusCode: 200, OK: true, DurationMS: int64(i % 5000), InputTokens: input, OutputTokens: output, TotalTokens: input + output,
		CostInputUSD: float64(input) * 2.5 / 1e6, CostOutputUSD: float64(output) * 10 / 1e6, CostTotalUSD: float64(input)*2.5/1e6 + float64(output)*10/1e6,
		CachedTokens: new(int64(i % 64)),
	}
}

var customers = func() (names [97]string) {
	for i := range names {
		names[i] = fmt.Sprint("customer-", i)
	}
	return names
}()

var columns = strings.Fields(`created_at request_id api_format endpoint api_key_id provider engine model requested_model node_id route_url
	status_code ok duration_ms input_tokens output_tokens total_tokens tool_calls cost_input_usd cost_output_usd cost_total_usd
	error_type error_message cached_tokens cache_write_tokens content_bytes documents pages audio_seconds cost_cache_read_usd cost_cache_write_usd`)

func values(e usagestore.Event) []any {
	return []any{
		e.CreatedAt, e.RequestID, e.APIFormat, e.Endpoint, e.APIKeyID, e.Provider, e.Engine, e.Model, e.RequestedModel, e.NodeID, e.RouteURL,
		e.StatusCode, e.OK, e.DurationMS, e.InputTokens, e.OutputTokens, e.TotalTokens, e.ToolCalls, e.CostInputUSD, e.CostOutputUSD, e.CostTotalUSD,
		e.ErrorType, e.ErrorMessage, e.CachedTokens, e.CacheWriteTokens, e.ContentBytes, e.Documents, e.Pages, e.AudioSeconds, e.CostCacheReadUSD, e.CostCacheWriteUSD,
	}
}

// plainStore is what one would write without tollgate, with the same durability. It writes to a
// table of its own, which has no rollups, and exec and query are on tollgate's.
type plainStore struct {
	name, dsn string
	insert    func(i int) // and commit
	bulk      func(n int) // in transactions of 5,000
	exec      func(statement string)
	query     func(statement string, args ...any)
	reset     func() // to an empty table
}

const bulkRows = 5000

func plainSchema(schema string) string {
	return strings.ReplaceAll(schema, "usage_events", "plain_events")
}

func plainPostgres(b *testing.B) plainStore {
	b.Helper()
	ctx := context.Background()
	db := testserver.NewPostgres(b, "fsync=on", "max_wal_size=8GB").Database("postgres")
	db.Exec(b, dbi.ShippedSchema(dbi.PostgreSQL))
	db.Exec(b, plainSchema(schemas.UsagePostgreSQL))
	pool := must(pgxpool.New(ctx, db.DSN()+" pool_max_conns=8"))
	b.Cleanup(pool.Close)
	var marks []string
	for i := range columns {
		marks = append(marks, fmt.Sprint("$", i+1))
	}
	insert := fmt.Sprintf("INSERT INTO plain_events (%s) VALUES (%s)", strings.Join(columns, ","), strings.Join(marks, ","))
	return plainStore{
		name: "PostgreSQL", dsn: db.DSN(),
		insert: func(i int) { must(pool.Exec(ctx, insert, values(newEvent(i))...)) },
		bulk: func(n int) {
			for from := 0; from < n; from += bulkRows {
				must(pool.CopyFrom(ctx, pgx.Identifier{"plain_events"}, columns,
					pgx.CopyFromSlice(bulkRows, func(i int) ([]any, error) { return values(newEvent(from + i)), nil })))
			}
		},
		exec: func(statement string) { must(pool.Exec(ctx, statement)) },
		query: func(statement string, args ...any) {
			rows, _ := pool.Query(ctx, statement, append([]any{pgx.QueryExecModeExec}, args...)...)
			must(pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]any, error) { return row.Values() }))
		},
		reset: func() { must(pool.Exec(ctx, "TRUNCATE usage_events, plain_events, usage_changes")) },
	}
}

func plainSQLite(b *testing.B) plainStore {
	b.Helper()
	path := filepath.Join(b.TempDir(), "usage.sqlite")
	db := must(sql.Open("sqlite", path+"?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=5000&_pragma=cache_size(-16384)&_pragma=wal_autocheckpoint(4096)"))
	b.Cleanup(func() { check(db.Close()) })
	db.SetMaxOpenConns(1)
	must(db.Exec(dbi.ShippedSchema(dbi.SQLite) + plainSchema(schemas.UsageSQLite)))
	insert := must(db.Prepare(fmt.Sprintf("INSERT INTO plain_events (%s) VALUES (?%s)", strings.Join(columns, ","), strings.Repeat(",?", len(columns)-1))))
	run := func(insert *sql.Stmt, i int) {
		e := newEvent(i)
		args := values(e)
		args[0] = e.CreatedAt.UTC().Format("2006-01-02T15:04:05.000000Z")
		must(insert.Exec(args...))
	}
	return plainStore{
		name: "SQLite", dsn: "dbi:SQLite:dbname=" + path,
		insert: func(i int) { run(insert, i) },
		bulk: func(n int) {
			for from := 0; from < n; from += bulkRows {
				tx := must(db.Begin())
				insert := tx.Stmt(insert)
				for i := range bulkRows {
					run(insert, from+i)
				}
				check(tx.Commit())
			}
		},
		exec: func(statement string) { must(db.Exec(statement)) },
		query: func(statement string, args ...any) {
			rows := must(db.Query(statement, args...))
			defer rows.Close()
			for rows.Next() {
				continue
			}
			check(rows.Err())
		},
		// The driver's connections share one page cache, and no measure may hold it against the next.
		reset: func() {
			must(db.Exec(`BEGIN IMMEDIATE; DELETE FROM plain_events; DELETE FROM usage_events; DELETE FROM usage_changes;
				UPDATE usage_rollup_state SET stale = 1, version = version + 1; COMMIT; PRAGMA wal_checkpoint(RESTART); PRAGMA shrink_memory`))
		},
	}
}

func onBothBackends(b *testing.B, run func(b *testing.B, plain plainStore, pick func(postgres, sqlite float64) float64)) {
	b.Helper()
	b.Run("PostgreSQL", func(b *testing.B) { run(b, plainPostgres(b), func(postgres, _ float64) float64 { return postgres }) })
	b.Run("SQLite", func(b *testing.B) { run(b, plainSQLite(b), func(_, sqlite float64) float64 { return sqlite }) })
}

func newStore(b *testing.B, config dbi.Config) *dbi.Store {
	b.Helper()
	config.Logger = quiet
	store := must(dbi.New(config))
	b.Cleanup(func() { check(store.Close(context.Background())) })
	return store
}

func storing(store *dbi.Store) func(int) {
	return func(i int) { must(store.Store(context.Background(), newEvent(i))) }
}

// onEmptyTable makes a measure of work that starts on an empty table.
func (p plainStore) onEmptyTable(work func() seconds) func() seconds {
	return func() seconds {
		p.reset()
		return work()
	}
}

func BenchmarkSynchronous(b *testing.B) {
	onBothBackends(b, func(b *testing.B, plain plainStore, pick func(float64, float64) float64) {
		ours := storing(newStore(b, dbi.Config{DSN: plain.dsn}))
		run := func(n, callers int, op func(int)) func() seconds {
			return plain.onEmptyTable(func() seconds { return perOp(n, callers, op) })
		}
		t := interleave(11, run(6400, 64, ours), run(1920, 64, plain.insert))
		compare("Synchronous `Store`, 64 callers, "+plain.name, "a commit each", pick(3, 4), t[0], t[1])
		t = interleave(11, run(500, 1, ours), run(500, 1, plain.insert))
		compare("Synchronous `Store`, 1 caller, "+plain.name, "an INSERT each", 0.6, t[0], t[1])
	})
}

// writeBehind stores n events as fast as it can, until they are committed.
func writeBehind(store *dbi.Store, n int) seconds {
	return timed(func() {
		perOp(n, 1, storing(store))
		must(store.Flush(context.Background()))
	}) / float64(n)
}

func BenchmarkWriteBehind(b *testing.B) {
	const n = 100_000
	onBothBackends(b, func(b *testing.B, plain plainStore, pick func(float64, float64) float64) {
		bare := newStore(b, dbi.Config{DSN: plain.dsn, FlushInterval: 100 * time.Millisecond})
		spooled := newStore(b, dbi.Config{DSN: plain.dsn, FlushInterval: 100 * time.Millisecond, SpoolDir: b.TempDir()})
		t := interleave(11,
			plain.onEmptyTable(func() seconds { return writeBehind(bare, n) }),
			plain.onEmptyTable(func() seconds { return writeBehind(spooled, n) }),
			plain.onEmptyTable(func() seconds { return timed(func() { plain.bulk(n) }) / n }),
			plain.onEmptyTable(func() seconds {
				return writeBehind(bare, n) + timed(func() { check(bare.UpdateRollups(context.Background(), nil)) })/n
			}))
		baseline := map[string]string{"PostgreSQL": "binary COPY", "SQLite": "prepared INSERTs"}[plain.name]
		compare("Write-behind until committed, "+plain.name, baseline, pick(0.8, 1), t[0], t[2])
		compare("The same with a spool", baseline, pick(0.6, 0.7), t[1], t[2])
		compare("The same without one, until the rollups have it all", baseline, 0.6, t[3], t[2])
	})
}

func BenchmarkQueuedStore(b *testing.B) {
	const n = 10_000
	ctx, dir := context.Background(), b.TempDir()
	store := newStore(b, dbi.Config{Path: filepath.Join(dir, "usage.sqlite"), SpoolDir: dir, FlushInterval: time.Hour})
	event := newEvent(1234)
	line := append(must(event.MarshalJSON()), '\n')
	t := interleave(15, func() seconds {
		defer store.Flush(ctx)
		return perOp(n, 1, func(int) { must(store.Store(ctx, event)) })
	}, func() seconds {
		file := must(os.OpenFile(filepath.Join(b.TempDir(), "lines"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
		defer os.Remove(file.Name())
		defer file.Close()
		return perOp(n, 1, func(int) { must(file.Write(line)) })
	})
	atMost("`Store` call, write-behind with a spool", "`write(2)` of a line", 3, t[0], t[1])
}

func writeSpool(dir string, n int) {
	file := must(os.Create(filepath.Join(dir, "usage-spool-bench-1.jsonl")))
	for i := range n {
		must(file.Write(append(must(newEvent(i).MarshalJSON()), '\n')))
	}
	check(file.Sync())
	check(file.Close())
}

func BenchmarkReplay(b *testing.B) {
	onBothBackends(b, func(b *testing.B, plain plainStore, _ func(float64, float64) float64) {
		dir := b.TempDir()
		replayer := newStore(b, dbi.Config{DSN: plain.dsn, SpoolDir: dir})
		behind := newStore(b, dbi.Config{DSN: plain.dsn, FlushInterval: 100 * time.Millisecond})
		for _, size := range []struct{ n, rounds int }{{50_000, 5}, {500_000, 3}} {
			var peak uint64
			live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
			t := interleave(size.rounds, plain.onEmptyTable(func() seconds {
				writeSpool(dir, size.n)
				return timed(func() {
					for peak = 0; must(replayer.ReplaySpool(context.Background())).Remaining; {
						metrics.Read(live)
						peak = max(peak, live[0].Value.Uint64())
					}
				}) / float64(size.n)
			}), plain.onEmptyTable(func() seconds { return writeBehind(behind, size.n) }))
			compare(fmt.Sprintf("Replay of %d,000 events, %s (peak live heap %.0f MB)", size.n/1000, plain.name, float64(peak)/1e6), "write-behind", 0.5, t[0], t[1])
		}
	})
}
