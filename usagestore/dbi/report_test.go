package dbi_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func readJSON[T any](t *testing.T, name string) (value T) {
	t.Helper()
	data, err := os.ReadFile(testserver.Reference(t, "perl-data/"+name))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &value))
	return value
}

// comparableReport rounds a report's floats, and leaves out where it came from. Like
// our own reports, the result has one group for NULL and the empty name.
func comparableReport(report map[string]any) any {
	for part, name := range map[string]string{"by_key": "api_key_id", "by_model": "model"} {
		merged := []any{}
		for _, group := range report[part].([]any) {
			group := group.(map[string]any)
			i := slices.IndexFunc(merged, func(other any) bool { return other.(map[string]any)[name] == group[name] })
			if i < 0 {
				merged = append(merged, group)
				continue
			}
			for field, value := range group {
				if n, ok := value.(float64); ok {
					merged[i].(map[string]any)[field] = merged[i].(map[string]any)[field].(float64) + n
				}
			}
		}
		slices.SortStableFunc(merged, func(a, b any) int {
			return cmp.Compare(b.(map[string]any)["total_cost_usd"].(float64), a.(map[string]any)["total_cost_usd"].(float64))
		})
		report[part] = merged
	}
	report["since"], _ = instant.Parse(report["since"].(string))
	delete(report, "db_path")
	delete(report, "backend")
	return rounded(report)
}

func rounded(value any) any {
	switch value := value.(type) {
	case float64:
		return math.Round(value * 1e9)
	case []any:
		for i := range value {
			value[i] = rounded(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = rounded(value[key])
		}
	}
	return value
}

func TestReportsEqualPerls(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		if db.backend == dbi.SQLite {
			db = perlsDatabase(t)
		} else {
			db.copyPerlsSpool("spool")
		}
		store := db.newStore(dbi.Config{SpoolDir: db.spool})
		replayAll(t, store)

		filters := readJSON[map[string]struct {
			Since, Model string
			APIKeyID     string `json:"api_key_id"`
			Limit        int
		}](t, "filters.json")
		require.NotEmpty(t, filters)
		for name, f := range filters {
			since, _ := instant.Parse(f.Since)
			report, err := store.Report(t.Context(), usagestore.Filter{Since: since, APIKeyID: f.APIKeyID, Model: f.Model, Limit: f.Limit})
			require.NoError(t, err)
			encoded, err := json.Marshal(report)
			require.NoError(t, err)
			var got map[string]any
			require.NoError(t, json.Unmarshal(encoded, &got))
			assert.Equal(t, string(db.backend), got["backend"])
			assert.Equal(t, db.path, report.DBPath)
			assert.Equal(t, comparableReport(readJSON[map[string]any](t, "report-"+name+".json")), comparableReport(got), name)
			assert.Len(t, got["by_key"], len(report.ByKey), "no group was left to merge")

			var decoded usagestore.Report
			require.NoError(t, json.Unmarshal(encoded, &decoded))
			assert.Equal(t, report, decoded)
		}
	})
}

func TestAReportAddsUpWhileWritesGoOn(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.prepared(dbi.Config{})
		ctx, stop := context.WithCancel(t.Context())
		var writer sync.WaitGroup
		writer.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				_, err := store.Store(ctx, event(n))
				assert.NoError(t, err)
			}
		})
		defer writer.Wait()
		defer stop()

		for requests := int64(0); requests < 200; {
			report, err := store.Report(t.Context(), usagestore.Filter{Limit: 1})
			require.NoError(t, err)
			requests = report.Totals.Requests
			var byKey, byModel, newest int64
			for _, group := range report.ByKey {
				byKey += group.Requests
			}
			for _, group := range report.ByModel {
				byModel += group.Requests
			}
			for _, e := range report.Recent {
				newest = e.ID
			}
			require.Equal(t, []int64{requests, requests, requests}, []int64{byKey, byModel, newest})
		}
	})
}

func TestReportsThatHangOrAreCancelledDoNotStopWrites(t *testing.T) {
	db, link := behindLink(t)
	store := db.prepared(dbi.Config{DSN: link.DSN()})
	ctx, cancel := context.WithCancel(t.Context())
	var reports sync.WaitGroup
	report := func() {
		_, err := store.Report(ctx, usagestore.Filter{})
		assert.ErrorIs(t, err, context.Canceled)
	}
	for range 3 {
		sprung := link.Trap("GROUP BY", testserver.HoldMessage)
		reports.Go(report)
		<-sprung
	}
	for range 10 { // these wait for a turn, and take no connection
		reports.Go(report)
	}
	storeAll(t, store, event(1))
	cancel()
	reports.Wait()
	storeAll(t, store, event(2))
	assert.True(t, store.Stats().Up)
}

func TestKillingAReportsSessionIsNoOutage(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.noFolds = true
	store := db.prepared(dbi.Config{})
	connected := testserver.Value[string](t, db.server, "SELECT now()::text")
	release := db.server.Lock(t, "usage_events")
	failed := make(chan error)
	go func() {
		_, err := store.Report(t.Context(), usagestore.Filter{})
		failed <- err
	}()
	const waiting = "wait_event_type = 'Lock'"
	for range 2 { // the report, and its retry
		testserver.Await(t, "the report waits", func() bool { return db.server.Sessions(t, waiting) == 1 })
		db.server.KillSessions(t, waiting)
	}
	require.ErrorIs(t, <-failed, usagestore.ErrUnavailable)
	release()

	assert.True(t, store.Stats().Up)
	storeAll(t, store, event(1))
	assert.Zero(t, db.server.Sessions(t, "backend_start > '"+connected+"'"), "the writer has kept its connection")
}

func TestAReaderNeitherCreatesNorMigrates(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		reader, err := dbi.NewReader(dbi.Config{DSN: db.dsn, WriteTimeout: time.Minute})
		require.NoError(t, err)
		_, err = reader.Report(t.Context(), usagestore.Filter{})
		require.ErrorIs(t, err, usagestore.ErrUnavailable)
		assert.NoFileExists(t, db.path)

		storeAll(t, db.newStore(dbi.Config{}), events(0, 3)...)
		report, err := reader.Report(t.Context(), usagestore.Filter{})
		require.NoError(t, err)
		assert.EqualValues(t, 30, report.Totals.TotalTokens)
		assert.NotContains(t, fmt.Sprintf("%+v", reader), db.dsn)

		require.NoError(t, reader.Close())
		require.NoError(t, reader.Close())
		_, err = reader.Report(t.Context(), usagestore.Filter{})
		require.ErrorIs(t, err, dbi.ErrClosed)
	})
}
