package dbi_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// role creates a role with the given grants, in which %[1]s is its name.
func (db *database) role(grants string) dbi.Config {
	name := "role_" + db.server.Name
	db.exec(fmt.Sprintf("CREATE ROLE %[1]s LOGIN PASSWORD 'pw'; "+grants, name))
	return dbi.Config{User: name, Password: "pw"}
}

// withoutOptionalColumns makes the table as Perl has it.
func (db *database) withoutOptionalColumns() {
	db.migrate()
	db.exec("ALTER TABLE usage_events DROP COLUMN pricing", "ALTER TABLE usage_events DROP COLUMN end_user")
}

func (db *database) fillPastTheSizeOfASmallTable() {
	db.exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 21000)
		INSERT INTO usage_events (created_at, request_id) SELECT '2026-01-01T00:00:00Z', 'old' || i FROM n`)
}

func (db *database) validIndexes() int {
	return db.number("SELECT count(*) FROM pg_index WHERE indrelid = 'usage_events'::regclass AND indisvalid AND NOT indisprimary")
}

func priced(n int) usagestore.Event {
	e := event(n)
	e.Pricing, e.EndUser = "p", "u"
	return e
}

func TestATableWithoutTheOptionalColumnsTakesEvents(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.withoutOptionalColumns()
		configs := []dbi.Config{{DisableAutoMigrate: true}}
		if db.backend == dbi.PostgreSQL {
			configs = append(configs, db.role("GRANT INSERT, SELECT ON usage_events TO %[1]s; GRANT USAGE ON usage_events_id_seq TO %[1]s"))
		}
		var stores []*dbi.Store
		for i, config := range configs {
			config.SpoolDir = db.spool
			db.writeSpool(aFile, linesOf(priced(10+i)))
			store := db.newStore(config)
			require.NoError(t, store.Prepare(t.Context()))
			assert.False(t, storeAll(t, store, priced(i)).Spooled)
			db.awaitReplay(store)
			require.NoError(t, store.Disconnect(t.Context()))
			stores = append(stores, store)
		}
		db.assertOnceEach(2 * len(stores))
		assert.Len(t, db.rows()[0], 31)

		if db.backend == dbi.PostgreSQL {
			db.exec(dbi.ShippedSchema(db.backend), dbi.ShippedSchema(db.backend))
		} else {
			db.migrate()
		}
		for i, store := range stores {
			require.NoError(t, store.Prepare(t.Context()))
			storeAll(t, store, priced(20+i))
		}
		assert.Equal(t, len(stores), db.number("SELECT count(*) FROM usage_events WHERE pricing = 'p' AND end_user = 'u'"))
	})
}

func TestAColumnWhoseLockIsBusyHoldsUpNoWriter(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.withoutOptionalColumns()
	longReport := db.server.Connect(t)
	_, err := longReport.Exec(t.Context(), "BEGIN; SELECT FROM usage_events")
	require.NoError(t, err)

	store := db.newStore(dbi.Config{})
	prepared := make(chan error)
	go func() { prepared <- store.Prepare(t.Context()) }()
	for i := range 5 { // each would hang behind an ALTER TABLE that waits
		storeAll(t, store, priced(i))
		db.exec("INSERT INTO usage_events DEFAULT VALUES")
	}
	require.NoError(t, longReport.Close(t.Context()))
	require.NoError(t, <-prepared)
	storeAll(t, store, priced(5))
	assert.Equal(t, 1, db.number("SELECT count(pricing) FROM usage_events"))
}

func TestAnIndexOnALargeTableIsBuiltBesideItsWriters(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.migrate()
	db.fillPastTheSizeOfASmallTable()
	db.exec("DROP INDEX usage_events_model_idx, usage_events_request_id_idx")
	db.server.EndAbandonedStatements(t)

	// A build waits for this transaction, and so lasts as long as we like.
	perl := db.server.Connect(t)
	_, err := perl.Exec(t.Context(), "BEGIN; INSERT INTO usage_events DEFAULT VALUES")
	require.NoError(t, err)
	const building = "query LIKE '%INDEX CONCURRENTLY%' AND state = 'active'"
	interrupted := db.newStore(dbi.Config{})
	storeAll(t, interrupted, event(0))
	testserver.Await(t, "the build has begun", func() bool { return db.indexes() == 4 })
	storeAll(t, interrupted, event(1))
	db.exec("INSERT INTO usage_events DEFAULT VALUES")
	require.NoError(t, interrupted.Close(t.Context()))
	testserver.Await(t, "the build has ended", func() bool { return db.server.Sessions(t, building) == 0 })
	assert.Equal(t, 3, db.validIndexes())

	pooled := testserver.NewPgBouncer(t, db.server, "transaction")
	var processes sync.WaitGroup
	for range 3 {
		store := db.newStore(dbi.Config{DSN: pooled.DSN()})
		processes.Go(func() { assert.NoError(t, store.Prepare(context.Background())) })
	}
	testserver.Await(t, "one of them builds", func() bool { return db.server.Sessions(t, building) == 1 })
	require.NoError(t, perl.Close(t.Context()))
	processes.Wait()
	assert.Equal(t, 5, db.validIndexes())
}

func TestAnIndexOnAPartitionedTableIsBuiltPartitionByPartition(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	table, _, _ := strings.Cut(dbi.ShippedSchema(dbi.PostgreSQL), "\n);")
	db.exec(strings.Replace(table, " PRIMARY KEY", "", 1)+"\n) PARTITION BY RANGE (created_at)",
		`CREATE TABLE "Usage 2026" PARTITION OF usage_events FOR VALUES FROM ('2025-12-01') TO ('2027-01-01')`,
		"CREATE SCHEMA archive; CREATE TABLE archive.rest PARTITION OF usage_events DEFAULT")
	db.fillPastTheSizeOfASmallTable()

	require.NoError(t, db.newStore(dbi.Config{}).Prepare(t.Context()))
	assert.Equal(t, 5, db.validIndexes())
	assert.Equal(t, 5, db.number(`SELECT count(*) FROM pg_indexes WHERE tablename = 'Usage 2026'`), "none was built twice")
}

func TestSQLiteBuildsNoIndexThatWouldBlockWriters(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	db.migrate()
	db.fillPastTheSizeOfASmallTable()
	db.exec("DROP INDEX usage_events_request_id_idx")

	var log testserver.Log
	db.writeSpool(aFile, linesOf(event(1), event(1)))
	store := db.newStore(dbi.Config{SpoolDir: db.spool, Logger: log.Logger(), WriteTimeout: time.Minute})
	require.NoError(t, store.Prepare(t.Context()))
	db.awaitReplay(store)
	db.assertOnceEach(21001)
	assert.Equal(t, 4, db.indexes())
	assert.Contains(t, log.String(), `CREATE INDEX IF NOT EXISTS \"usage_events_request_id_idx\" ON usage_events (request_id)`)
}

func TestEventsKeepTheirOptionalColumnsThroughTheLackOfARight(t *testing.T) {
	t.Parallel()
	const insert, sequence = "GRANT INSERT ON usage_events TO %[1]s", "GRANT USAGE ON usage_events_id_seq TO %[1]s"
	for name, grants := range map[string]struct{ first, later string }{
		"INSERT":         {sequence, insert},
		"INSERT in part": {sequence + "; GRANT INSERT (model) ON usage_events TO %[1]s", insert},
		"the sequence":   {insert, sequence},
	} {
		t.Run(name, func(t *testing.T) {
			db := newPostgres(t, testserver.NewDatabase(t))
			db.migrate()
			config := db.role("GRANT SELECT ON usage_events TO %[1]s; " + grants.first)
			config.SpoolDir = db.spool
			store := db.newStore(config)
			require.NoError(t, store.Prepare(t.Context()))
			assert.False(t, store.Stats().Up)
			assert.ErrorIs(t, store.Ping(t.Context()), usagestore.ErrUnavailable)
			assert.True(t, storeAll(t, store, priced(1)).Spooled)

			db.exec(fmt.Sprintf(grants.later, config.User))
			storeAll(t, store, priced(2))
			db.awaitReplay(store)
			assert.Equal(t, 2, db.number("SELECT count(*) FROM usage_events WHERE pricing = 'p' AND end_user = 'u'"))
		})
	}
}

func TestEventsKeepTheirOptionalColumnsThroughTheLackOfTheTable(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.migrate()
		db.exec("ALTER TABLE usage_events RENAME TO away")
		store := db.newStore(dbi.Config{DisableAutoMigrate: true})
		assert.True(t, storeTracked(t, store, priced(1)).Queued)

		db.exec("ALTER TABLE away RENAME TO usage_events")
		storeAll(t, store, priced(2))
		db.awaitReplay(store)
		assert.Equal(t, 2, db.number("SELECT count(*) FROM usage_events WHERE pricing = 'p' AND end_user = 'u'"))
	})
}

func TestPrepareDoesNotWaitOutAnIndexBuild(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.migrate()
	db.fillPastTheSizeOfASmallTable()
	db.exec("DROP INDEX usage_events_model_idx")
	oldSnapshot := db.server.Connect(t) // a build cannot end before it does
	_, err := oldSnapshot.Exec(t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	require.NoError(t, err)

	var log testserver.Log
	store := db.newStore(dbi.Config{WriteTimeout: time.Second, Logger: log.Logger()})
	prepares := func() bool { return store.Prepare(t.Context()) == nil } // a slow connect can fail it
	testserver.Await(t, "Prepare leaves a build behind", func() bool {
		return prepares() && db.server.Sessions(t, "query LIKE 'CREATE%' AND wait_event = 'virtualxid'") == 1
	})
	notices := log.Count("goes on in the background")
	assert.Positive(t, notices)
	testserver.Await(t, "Prepare succeeds again", prepares)
	assert.Equal(t, notices, log.Count("goes on in the background"), "one for each build")

	require.NoError(t, oldSnapshot.Close(t.Context()))
	testserver.Await(t, "the index is built", func() bool { return db.validIndexes() == 5 })
}

func TestAUsersOwnColumnOfAnOptionalNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.withoutOptionalColumns()
	db.exec("ALTER TABLE usage_events ADD pricing numeric, ADD end_user uuid")
	storeAll(t, db.newStore(dbi.Config{}), priced(1))
	assert.Equal(t, 1, db.number("SELECT count(*) FROM usage_events WHERE pricing IS NULL AND end_user IS NULL"))
}
