package dbi_test

import (
	"cmp"
	"context"
	"encoding/json"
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
	data, err := os.ReadFile(testserver.Reference(t, name))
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

func TestFiltersCompareInstants(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		midnight := time.Date(2026, 10, 2, 0, 0, 0, 0, time.FixedZone("", 5*3600+1800))
		offsets := []time.Duration{-time.Second, -time.Microsecond, 0, time.Microsecond, 250 * time.Millisecond, time.Second}
		store := db.prepared(dbi.Config{})
		for _, offset := range offsets {
			storeAll(t, store, usagestore.Event{CreatedAt: midnight.Add(offset)})
		}

		bounds := append([]time.Duration{-1, 1, 100 * time.Millisecond, 999_999_999}, offsets...)
		for _, since := range bounds {
			for _, until := range bounds {
				want := slices.DeleteFunc(slices.Clone(offsets), func(at time.Duration) bool { return at < since || at >= until })
				report, err := store.Report(t.Context(), usagestore.Filter{Since: midnight.Add(since), Until: midnight.Add(until)})
				require.NoError(t, err)
				got := []time.Duration{}
				for _, e := range slices.Backward(report.Recent) {
					got = append(got, e.CreatedAt.Sub(midnight))
				}
				assert.Equal(t, want, got, "%v to %v", since, until)
				assert.EqualValues(t, len(want), report.Totals.Requests)
			}
		}
		report, err := store.Report(t.Context(), usagestore.Filter{Since: midnight, Until: midnight.AddDate(20_000, 0, 0), Limit: math.MaxInt})
		require.NoError(t, err)
		assert.Len(t, report.Recent, 4)
	})
}

func TestGroupsAreRankedByCostThenRequestsThenName(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.prepared(dbi.Config{})
		for _, key := range []string{"b", "twice", "a", "twice", "B"} {
			storeAll(t, store, usagestore.Event{APIKeyID: key})
		}
		storeAll(t, store, usagestore.Event{APIKeyID: "paying", CostTotalUSD: 0.01})
		report, err := store.Report(t.Context(), usagestore.Filter{})
		require.NoError(t, err)
		var keys []string
		for _, group := range report.ByKey {
			keys = append(keys, group.APIKeyID)
		}
		assert.Equal(t, []string{"paying", "twice", "B", "a", "b"}, keys)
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
