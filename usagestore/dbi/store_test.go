package dbi_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

func TestEveryFieldHasItsColumn(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		full := usagestore.Event{
			CreatedAt: someTime.Add(250_000_999).In(time.FixedZone("", 7200)), RequestID: "a",
			APIFormat: "b", Endpoint: "c", APIKeyID: "d", Provider: "e", Engine: "f", Model: "g", RequestedModel: "h", NodeID: "i", RouteURL: "j",
			StatusCode: 1, OK: true, DurationMS: 2, InputTokens: 3, OutputTokens: 4, TotalTokens: 5_000_000_000, ToolCalls: 6,
			CostInputUSD: 0.1, CostOutputUSD: 1e-7, CostTotalUSD: 3, ErrorType: "k", ErrorMessage: "l",
			CachedTokens: new(int64(0)), CacheWriteTokens: new(int64(8)), ContentBytes: new(int64(9)), Documents: new(int64(10)), Pages: new(int64(11)),
			AudioSeconds: new(0.5), CostCacheReadUSD: new(0.6), CostCacheWriteUSD: new(0.7), Pricing: "m", EndUser: "n",
		}
		store := db.newStore(dbi.Config{}) // the first use prepares it
		assert.Equal(t, "a", storeAll(t, store, full).RequestID)
		bare := storeAll(t, store, usagestore.Event{Model: "m"})
		assert.Equal(t, usagestore.Result{ID: map[dbi.Backend]int64{dbi.SQLite: 2}[db.backend], RequestID: bare.RequestID}, bare)

		rows := db.rows()
		assert.Equal(t, map[string]any{
			"created_at": "2026-10-01T12:00:00.250000Z", "request_id": "a", "api_format": "b", "endpoint": "c", "api_key_id": "d",
			"provider": "e", "engine": "f", "model": "g", "requested_model": "h", "node_id": "i", "route_url": "j",
			"status_code": int64(1), "ok": int64(1), "duration_ms": int64(2), "input_tokens": int64(3), "output_tokens": int64(4),
			"total_tokens": int64(5_000_000_000), "tool_calls": int64(6), "cost_input_usd": 0.1, "cost_output_usd": 1e-7, "cost_total_usd": 3.0,
			"error_type": "k", "error_message": "l", "cached_tokens": int64(0), "cache_write_tokens": int64(8), "content_bytes": int64(9),
			"documents": int64(10), "pages": int64(11), "audio_seconds": 0.5, "cost_cache_read_usd": 0.6, "cost_cache_write_usd": 0.7,
			"pricing": "m", "end_user": "n",
		}, rows[0])
		assert.Regexp(t, `^req_[0-9a-f]{30}$`, rows[1]["request_id"])
		assert.Equal(t, bare.RequestID, rows[1]["request_id"])
		assert.Equal(t, "m", rows[1]["requested_model"])
		assert.Greater(t, rows[1]["created_at"], "2025")
		assert.Nil(t, rows[1]["cached_tokens"])
		assert.Nil(t, rows[1]["audio_seconds"])
	})
}

func TestOrdinaryWritesAreNotDeduplicated(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		storeAll(t, db.prepared(dbi.Config{SpoolDir: db.spool}), event(1), event(1))
		behind := db.newStore(dbi.Config{SpoolDir: db.spool, FlushInterval: time.Hour, MaxQueued: 1})
		storeAll(t, behind, event(1), event(1), event(1))
		flush(t, behind)
		assert.Equal(t, 5, db.count())
	})
}

func TestConcurrentCallersShareACommitAndGetTheirOwnOutcomes(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		var lost losses
		store := db.prepared(dbi.Config{SpoolDir: db.spool, OnLost: lost.add})
		db.refuse()

		storeTogether := func(all []usagestore.Event) {
			release := db.lock()
			var callers sync.WaitGroup
			for _, e := range all {
				callers.Go(func() {
					result, err := store.Store(t.Context(), e)
					assert.Equal(t, e.RequestID, result.RequestID)
					assert.Equal(t, e.Model == "bad", errors.Is(err, usagestore.ErrRefused) && strings.Contains(err.Error(), "no_bad"), err)
					assert.NotErrorIs(t, err, usagestore.ErrUnavailable)
					assert.False(t, result.Spooled)
					if err == nil && db.backend == dbi.SQLite {
						assert.EqualValues(t, db.number("SELECT id FROM usage_events WHERE request_id = '"+e.RequestID+"'"), result.ID)
					}
				})
			}
			testserver.Await(t, "all are waiting", func() bool { return store.Stats().Queued == len(all) })
			release()
			callers.Wait()
		}

		storeTogether(events(0, 50))
		if db.backend == dbi.PostgreSQL {
			assert.LessOrEqual(t, db.number("SELECT count(DISTINCT xmin::text) FROM usage_events"), 2)
		}
		mixed := events(50, 100)
		mixed[10].Model, mixed[40].Model = "bad", "bad"
		storeTogether(mixed)

		db.assertOnceEach(98)
		assert.Empty(t, lost.ids, "a caller who waits hears of the loss itself")
		assert.Empty(t, db.spooled())
		assert.Len(t, db.spooled("rejected"), 2)
		assert.EqualValues(t, 98, store.Stats().Written)
		assert.EqualValues(t, 2, store.Stats().Lost)
	})
}

func TestConformance(t *testing.T) {
	for name, interval := range map[string]time.Duration{"synchronous": 0, "write-behind": time.Hour} {
		t.Run(name, func(t *testing.T) {
			onBothBackends(t, func(t *testing.T, db *database) {
				db.migrate()
				usagetest.Run(t, func(*testing.T) usagestore.UsageStore {
					db.exec("DELETE FROM usage_events")
					return db.newStore(dbi.Config{FlushInterval: interval})
				})
			})
		})
	}
}

// panicking is a log handler.
type panicking struct{ slog.Handler }

func (panicking) Enabled(context.Context, slog.Level) bool  { return true }
func (panicking) Handle(context.Context, slog.Record) error { panic("the log handler") }

func TestALogHandlerThatPanicsBlocksNobody(t *testing.T) {
	db := newSQLite(t)
	store := db.newStore(dbi.Config{DisableAutoMigrate: true, Logger: slog.New(panicking{})})
	_, err := store.Store(t.Context(), event(1))
	require.ErrorIs(t, err, usagestore.ErrUnavailable)
	db.migrate()
	storeAll(t, store, event(2))
	require.NoError(t, store.Close(t.Context()))
	db.assertOnceEach(1)
}

func TestTextIsCleanedAlikeOnEveryPath(t *testing.T) {
	random := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	const hostile = "'); DROP TABLE usage_events; -- $rows$ \\N \\. \\u0024 \\$\t\r\n\"\u2028"
	want := map[string]string{
		"a\x00b": "a\ufffdb", "a\xf8b": "a\ufffdb", hostile: hostile,
		strings.Repeat("€", 2000): strings.Repeat("€", 341),
	}
	onBothBackends(t, func(t *testing.T, db *database) {
		direct := db.prepared(dbi.Config{})
		closed := db.newStore(dbi.Config{SpoolDir: db.spool})
		require.NoError(t, closed.Close(t.Context()))

		for _, model := range []string{"a\x00b", "a\xf8b", hostile, strings.Repeat("€", 2000), string(random)} {
			e := usagestore.Event{CreatedAt: someTime, RequestID: model, APIKeyID: model, Model: model, ErrorMessage: model}
			assert.True(t, storeAll(t, closed, e).Spooled)
			replayer := db.newStore(dbi.Config{SpoolDir: db.spool})
			assert.Equal(t, 1, replayAll(t, replayer).Replayed)
			storeAll(t, direct, e)

			rows := db.rows()
			require.Len(t, rows, 2)
			assert.Equal(t, rows[0], rows[1])
			stored := rows[0]["model"].(string)
			assert.True(t, utf8.ValidString(stored))
			if expected, ok := want[model]; ok {
				assert.Equal(t, expected, stored)
			}
			report, err := direct.Report(t.Context(), usagestore.Filter{Model: model})
			require.NoError(t, err)
			assert.EqualValues(t, 2, report.Totals.Requests)
			db.exec("DELETE FROM usage_events")
		}
	})
}

func TestAnyTextSurvivesABatch(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.migrate()
		if db.backend == dbi.PostgreSQL {
			db.exec("ALTER DATABASE " + db.server.Name + " SET standard_conforming_strings = off")
		}
		pieces := []string{`'`, `"`, `\`, ",", "{", "}", " ", "NULL", "$1", "$$", "\n", "é", "--", ";", "x27"}
		random := rand.New(rand.NewPCG(1, 2))
		all := events(0, 300)
		for i := range all {
			all[i].Engine = strings.Join(pieces, "") // the same in every row
			for all[i].Model = ""; random.IntN(4) > 0; {
				all[i].Model += pieces[random.IntN(len(pieces))]
			}
		}

		store := db.newStore(dbi.Config{FlushInterval: time.Hour})
		storeAll(t, store, all[:200]...)
		flush(t, store)
		db.writeSpool(aFile, linesOf(all...))
		assert.Equal(t, 100, replayAll(t, db.newStore(dbi.Config{SpoolDir: db.spool})).Replayed)
		for i, row := range db.rows() {
			require.Equal(t, []any{all[i].Model, all[i].Engine}, []any{row["model"], row["engine"]})
		}
	})
}

func TestNumbersThatWouldPoisonTheTotalsBecomeZero(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.prepared(dbi.Config{FlushInterval: time.Hour, SpoolDir: db.spool})
		all := events(0, 6)
		all[1].CostTotalUSD, all[1].ErrorMessage = math.NaN(), "earlier"
		all[2].TotalTokens, all[2].DurationMS = math.MaxInt64, 1<<31
		all[3].AudioSeconds, all[3].Pages = new(math.Inf(1)), new(int64(math.MinInt64))
		all[4].CreatedAt, all[4].ErrorMessage = someTime.AddDate(300_000, 0, 0), strings.Repeat("x", 5000)
		all[5].Documents = new(int64(4))
		storeAll(t, store, all...)
		*all[5].Documents = 99
		assert.True(t, math.IsInf(*all[3].AudioSeconds, 1), "the caller's event is not changed")

		report, err := store.Report(t.Context(), usagestore.Filter{})
		require.NoError(t, err)
		assert.Equal(t, usagestore.Totals{Requests: 6, InputTokens: 42, OutputTokens: 18, TotalTokens: 50, Documents: 4, TotalCostUSD: 1.25}, report.Totals)
		rows := db.rows()
		assert.Equal(t, "earlier [out of range: cost_total_usd]", rows[1]["error_message"])
		assert.Equal(t, "[out of range: duration_ms, total_tokens]", rows[2]["error_message"])
		assert.Equal(t, "[out of range: pages, audio_seconds]", rows[3]["error_message"])
		assert.Regexp(t, `^x+ \[out of range: created_at\]$`, rows[4]["error_message"])
		assert.Len(t, rows[4]["error_message"], 4096)
	})
}

func TestAfterClose(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		for _, interval := range []time.Duration{0, time.Hour} {
			store := db.prepared(dbi.Config{FlushInterval: interval})
			require.NoError(t, store.Close(t.Context()))
			require.NoError(t, store.Close(t.Context()))
			require.NoError(t, store.Disconnect(t.Context()))
			result, err := store.Store(t.Context(), event(1))
			require.ErrorIs(t, err, dbi.ErrClosed)
			assert.Equal(t, "r1", result.RequestID)
			_, err = store.Report(t.Context(), usagestore.Filter{})
			require.ErrorIs(t, err, dbi.ErrClosed)
			require.ErrorIs(t, store.Ping(t.Context()), dbi.ErrClosed)
			require.ErrorIs(t, store.Prepare(t.Context()), dbi.ErrClosed)
			assert.False(t, store.Stats().Up)

			store = db.newStore(dbi.Config{FlushInterval: interval, SpoolDir: db.spool})
			require.NoError(t, store.Close(t.Context()))
			assert.Equal(t, usagestore.Result{RequestID: "r1", Spooled: true}, storeAll(t, store, event(1)))
		}
		assert.Len(t, db.spooled(), 2)
		if db.backend == dbi.PostgreSQL {
			testserver.Await(t, "the sessions are gone", func() bool { return db.server.Sessions(t, "true") == 0 })
		}
	})
}

func TestCloseAmongWritersLosesNothing(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		for round, interval := range []time.Duration{0, time.Millisecond} {
			store := db.prepared(dbi.Config{FlushInterval: interval, SpoolDir: db.spool, MaxQueued: 20})
			var writers sync.WaitGroup
			for w := range 8 {
				writers.Go(func() {
					for _, e := range events(round*400+w*50, round*400+w*50+50) {
						_, err := store.Store(t.Context(), e)
						assert.NoError(t, err)
					}
				})
			}
			testserver.Await(t, "some are written", func() bool { return store.Stats().Written > 0 })
			require.NoError(t, store.Close(t.Context()))
			writers.Wait()
		}
		replayAll(t, db.newStore(dbi.Config{SpoolDir: db.spool}))
		db.assertOnceEach(800)
	})
}
