package dbi_test

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// createEvents makes the table alone, as Perl or the first release would.
func (db *database) createEvents() {
	db.exec(db.pick("PRAGMA journal_mode = WAL; "+sql.UsageSQLite, sql.UsagePostgreSQL))
}

func (db *database) createPartitioned() {
	table := strings.NewReplacer("bigserial PRIMARY KEY", "bigserial", "\n);", ", PRIMARY KEY (id, created_at)) PARTITION BY RANGE (created_at);")
	db.exec(table.Replace(sql.UsagePostgreSQL),
		"CREATE TABLE earlier PARTITION OF usage_events FOR VALUES FROM (MINVALUE) TO ('2026-03-01Z')",
		"CREATE TABLE march PARTITION OF usage_events FOR VALUES FROM ('2026-03-01Z') TO ('2026-04-01Z')",
		"CREATE TABLE later PARTITION OF usage_events FOR VALUES FROM ('2026-04-01Z') TO ('2030-01-01Z')")
}

// withRollups returns a store whose rollups have n made-up events.
func (db *database) withRollups(n int) *dbi.Store {
	db.Helper()
	store := db.prepared(dbi.Config{})
	db.exec(insertion(sample{rand.New(rand.NewPCG(4, 4))}.events(n)...))
	require.NoError(db, store.UpdateRollups(db.Context(), nil))
	return store
}

// requireExact compares a few sums with a scan.
func (db *database) requireExact(reader usagestore.Reader) {
	db.Helper()
	rows := db.scan()
	db.requireLikeScan(reader, rows, nil, usagestore.Query{By: allDimensions[:1]})
	db.requireLikeScan(reader, rows, nil, usagestore.Query{Step: usagestore.Month, By: allDimensions[1:4]})
}

func (db *database) rolledUp() int {
	return db.number(`SELECT COALESCE(sum(requests), 0) FROM usage_rollups, usage_rollup_state WHERE span = 5 AND depth = 0 AND stale = 0`)
}

func TestTheBackgroundSetsUpAndFillsTheRollupsOfAnOldTable(t *testing.T) {
	testserver.Slow(t)
	onBothBackends(t, func(t *testing.T, db *database) {
		db.createEvents()
		db.exec(insertion(events(0, 100)...))
		release := db.lock() // a long transaction of another writer
		store := db.newStore(dbi.Config{WriteTimeout: map[dbi.Backend]time.Duration{dbi.SQLite: 2 * time.Second}[db.backend]})
		testserver.Await(t, "the store has started", func() bool { return store.Prepare(t.Context()) == nil })
		assert.Equal(t, 100, requests(db, store, usagestore.Filter{}))
		release()

		testserver.Await(t, "the rollups are complete", func() bool {
			var n int
			return db.outside.QueryRow("SELECT count(*) FROM usage_rollups").Scan(&n) == nil && db.rolledUp() == 100
		})
		db.exec(insertion(event(100)))
		testserver.Await(t, "another program's row is folded", func() bool { return db.rolledUp() == 101 })
	})
}

func TestTheShippedScriptsCanBeAppliedAgainAndAsASchemaFile(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		file := filepath.Join(t.TempDir(), "schema.sql")
		require.NoError(t, os.WriteFile(file, []byte(dbi.ShippedSchema(db.backend)), 0o600))
		store := db.newStore(dbi.Config{SchemaFile: file})
		storeAll(t, store, events(0, 3)...)
		require.NoError(t, store.UpdateRollups(t.Context(), nil))

		db.exec(db.pick("BEGIN IMMEDIATE; ", "BEGIN; ") + dbi.ShippedSchema(db.backend) + "COMMIT")
		require.NoError(t, db.newStore(dbi.Config{SchemaFile: file}).Prepare(t.Context()))
		assert.Equal(t, 3, db.rolledUp(), "nothing has to be built again")
	})
}

func TestATableThatTakesTheNameOfTheOldOneGetsItsOwnSums(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.withRollups(50)
		require.NoError(t, store.Disconnect(t.Context()))
		db.exec("ALTER TABLE usage_events RENAME TO archive")
		db.createEvents()
		db.exec(insertion(events(0, 7)...))
		db.requireExact(store)

		require.NoError(t, store.UpdateRollups(t.Context(), nil))
		db.exec("DELETE FROM archive")
		db.requireExact(store)
		assert.Equal(t, 7, db.rolledUp())
	})
}

func TestPartitionsThatAreWrittenDirectlyAddedAndDropped(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.createPartitioned()
	store := db.withRollups(200)
	for _, statement := range []string{
		"WITH moved AS (DELETE FROM march WHERE id % 3 = 0 RETURNING id) INSERT INTO usage_events (created_at) SELECT '2026-04-02Z' FROM moved",
		"TRUNCATE earlier",
		"CREATE TABLE last PARTITION OF usage_events DEFAULT; INSERT INTO last (created_at) VALUES ('2031-01-01Z')",
		"UPDATE last SET total_tokens = 5",
	} {
		db.exec(statement)
		db.requireExact(store)
		require.NoError(t, store.UpdateRollups(t.Context(), nil))
		assert.Equal(t, db.count(), db.rolledUp(), statement)
	}

	db.exec("ALTER TABLE usage_events DETACH PARTITION march")
	require.NoError(t, store.Rebuild(t.Context(), nil))
	db.exec("DELETE FROM march")
	db.requireExact(store)
}

func TestNoRowOfAnotherProgramFailsItsWriteOrStopsTheFolds(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.withRollups(20)
		long := strings.Repeat("long/é", 900) // which an index takes only because it compresses well
		db.exec(insertion(usagestore.Event{CreatedAt: someTime, APIKeyID: long + "1", Model: long}, usagestore.Event{CreatedAt: someTime, APIKeyID: long + "2"}))
		require.NoError(t, store.UpdateRollups(t.Context(), nil))
		db.requireExact(store)
		before, err := store.Report(t.Context(), usagestore.Filter{})
		require.NoError(t, err)

		db.exec("INSERT INTO usage_events (created_at, model, cost_total_usd) VALUES " + db.pick(
			"('2026-10-01 12:00:00', 'odd', 9e999), ('yesterday', 'odd', 'free')", "('infinity', 'odd', 'NaN'), ('0044-03-15 BC', 'odd', 1e308)"))
		for range 2 {
			report, err := store.Report(t.Context(), usagestore.Filter{})
			require.NoError(t, err)
			assert.Equal(t, before.Totals.Requests+2, report.Totals.Requests)
			assert.InDelta(t, before.Totals.TotalCostUSD, report.Totals.TotalCostUSD, 0, "a number that is out of range counts as zero")
			days, err := store.Summarize(t.Context(), usagestore.Query{Filter: usagestore.Filter{Model: "odd"}, Step: usagestore.Day})
			require.NoError(t, err)
			assert.EqualValues(t, 2, days[0].Requests+days[len(days)-1].Requests*int64(len(days)-1), "each is counted once")
			require.NoError(t, store.UpdateRollups(t.Context(), nil))
		}

		db.exec("INSERT INTO usage_events (created_at, model, total_tokens) VALUES ('2026-10-01T00:00:00Z', 'odd', 9000000000000000000), ('2026-10-01T00:00:00Z', 'odd', 9000000000000000000)")
		require.Error(t, store.UpdateRollups(t.Context(), nil))
		db.exec("DELETE FROM usage_events WHERE model = 'odd'")
		require.NoError(t, store.UpdateRollups(t.Context(), nil))
		db.requireExact(store)
		assert.Equal(t, 22, db.rolledUp())
	})
}

func TestASumThatWaitsForATruncateSeesAllOfIt(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	require.NoError(t, db.withRollups(10).Close(t.Context()))
	tx, err := db.outside.Begin()
	require.NoError(t, err)
	_, err = tx.Exec("TRUNCATE usage_events; " + insertion(event(1)))
	require.NoError(t, err)

	reader, total := db.newReader(db.dsn), make(chan int64)
	go func() {
		report, err := reader.Report(t.Context(), usagestore.Filter{})
		assert.NoError(t, err)
		total <- report.Totals.Requests
	}()
	testserver.Await(t, "the report waits", func() bool { return db.server.Sessions(t, "wait_event_type = 'Lock'") > 0 })
	require.NoError(t, tx.Commit())
	assert.EqualValues(t, 1, <-total)
}

func TestAReaderOnAStandbyUsesTheRollups(t *testing.T) {
	t.Parallel()
	primary := testserver.NewPostgres(t)
	db := newPostgres(t, primary.Database("postgres"))
	store := db.withRollups(100)
	deleted, err := store.Prune(t.Context(), firstDay.AddDate(0, 0, 3))
	require.NoError(t, err)
	require.Positive(t, deleted)
	require.NoError(t, store.UpdateRollups(t.Context(), nil))
	require.NoError(t, store.Close(t.Context()))
	db.exec("UPDATE usage_rollups SET requests = 2 * requests", insertion(event(1)))

	reader := db.newReader(primary.NewStandby(t).Database("postgres").DSN())
	assert.EqualValues(t, deleted+2*(100-deleted)+1, requests(db, reader, usagestore.Filter{}))
}

func TestAChunkThatOneProcessLeavesOpenIsFinishedByAnother(t *testing.T) {
	testserver.Slow(t)
	for name, change := range map[string]string{"as it was": "SELECT 1", "after a change": "DELETE FROM usage_events WHERE id % 2 = 0; UPDATE usage_events SET model = 'new' WHERE id % 3 = 0"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newSQLite(t)
			db.noFolds = true
			db.migrate()
			db.exec(insertion(sample{rand.New(rand.NewPCG(5, 5))}.events(500)...))
			first := db.newStore(dbi.Config{})
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			err := first.UpdateRollups(ctx, func(float64) {
				if db.number("SELECT open_rows FROM usage_rollup_state") > 0 {
					stop()
				}
			})
			require.ErrorIs(t, err, context.Canceled)
			db.exec(change)
			db.requireExact(db.newReader(db.dsn))

			second := db.newStore(dbi.Config{})
			require.NoError(t, second.UpdateRollups(t.Context(), nil))
			assert.Equal(t, db.count(), db.rolledUp())
			db.requireExact(second)
		})
	}
}

func TestChangesOnBothSidesOfABuildsFrontierCountOnce(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.noFolds = true
	store := db.withRollups(1500)
	halfBuilt := false
	require.NoError(t, store.Rebuild(t.Context(), func(done float64) {
		if !halfBuilt && 0 < done && done < 1 {
			halfBuilt = true
			db.exec("UPDATE usage_events SET total_tokens = 1 WHERE id % 9 = 0")
			db.requireExact(store)
		}
	}))
	assert.True(t, halfBuilt)
	db.requireExact(store)
}
