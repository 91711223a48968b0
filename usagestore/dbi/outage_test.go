package dbi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// behindLink returns a PostgreSQL database, and a link to it for the store.
func behindLink(t *testing.T) (*database, *testserver.Link) {
	t.Helper()
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.noFolds = true
	return db, testserver.NewLink(t, db.server)
}

func TestADroppedConnectionCostsNothing(t *testing.T) {
	db, link := behindLink(t)
	var log testserver.Log
	store := db.prepared(dbi.Config{DSN: link.DSN(), Logger: log.Logger()})

	db.server.KillSessions(t, "true")
	storeAll(t, store, event(1))
	link.Down()
	link.Restore()
	report, err := store.Report(t.Context(), usagestore.Filter{})
	require.NoError(t, err)
	assert.EqualValues(t, 1, report.Totals.Requests)

	require.NoError(t, store.Disconnect(t.Context()))
	testserver.Await(t, "the sessions are gone", func() bool { return db.server.Sessions(t, "true") == 0 })
	require.NoError(t, store.Ping(t.Context()))
	assert.Empty(t, log.String())
}

func TestTheBackoffLeavesTheNetworkAlone(t *testing.T) {
	db, link := behindLink(t)
	var log testserver.Log
	store := db.prepared(dbi.Config{DSN: link.DSN(), Logger: log.Logger()})
	link.Down()
	before := link.Dials()

	for _, e := range events(0, 500) {
		_, err := store.Store(t.Context(), e)
		require.Error(t, err)
		require.Regexp(t, `^usage database unreachable \(next connect attempt in \d+\.\ds\): .*connect`, err.Error())
		require.ErrorIs(t, err, usagestore.ErrUnavailable)
		require.NotErrorIs(t, err, usagestore.ErrOutcomeUnknown)
	}
	require.ErrorContains(t, store.Ping(t.Context()), "usage database unreachable")
	_, err := store.Report(t.Context(), usagestore.Filter{})
	require.ErrorContains(t, err, "usage database unreachable")
	assert.Less(t, link.Dials()-before, 50, "the store's own few, and none for an event")
	assert.False(t, store.Stats().Up)
	assert.NotEmpty(t, store.Stats().LastError)

	link.Restore()
	testserver.Await(t, "the backoff is over", func() bool { return log.Count("reachable again") > 0 })
	require.NoError(t, store.Ping(t.Context()))
	storeAll(t, store, event(500))
	db.assertOnceEach(1)
	assert.Equal(t, 1, log.Count(`level=WARN msg="usage database unreachable`))
	assert.Equal(t, 1, log.Count("reachable again"))
	assert.Equal(t, 2, log.Count("\n"))
}

func TestTheSpoolIsReplayedWithoutTraffic(t *testing.T) {
	db, link := behindLink(t)
	var log testserver.Log
	now := db.prepared(dbi.Config{DSN: link.DSN(), SpoolDir: db.spool, Logger: log.Logger()})
	later := db.prepared(dbi.Config{DSN: link.DSN(), SpoolDir: db.spool, FlushInterval: time.Hour})
	link.Down()

	assert.Equal(t, usagestore.Result{RequestID: "r4", Spooled: true}, storeAll(t, now, events(0, 5)...))
	storeAll(t, later, events(5, 10)...)
	assert.Equal(t, usagestore.FlushResult{Spooled: 5}, flush(t, later))
	assert.EqualValues(t, 5, now.Stats().Spooled)
	testserver.Await(t, "the spool is measured", func() bool { return now.Stats().SpoolBytes > 0 }) // a replay may be renaming the file

	link.Restore()
	db.awaitReplay(now)
	db.awaitReplay(later)
	db.assertOnceEach(10)
	assert.EqualValues(t, 10, now.Stats().Replayed+later.Stats().Replayed)
	assert.False(t, storeAll(t, now, event(10)).Spooled)
	assert.Equal(t, 1, log.Count("level=WARN"))
	assert.Contains(t, log.String(), db.spool)
}

func TestPrepareWhileTheDatabaseIsDown(t *testing.T) {
	db, link := behindLink(t)
	link.Down()
	require.ErrorContains(t, db.newStore(dbi.Config{DSN: link.DSN()}).Prepare(t.Context()), "unreachable")

	store := db.newStore(dbi.Config{DSN: link.DSN(), SpoolDir: db.spool})
	require.NoError(t, store.Prepare(t.Context()))
	assert.False(t, store.Stats().Up)
	assert.True(t, storeAll(t, store, event(1)).Spooled)
	link.Restore()
	db.awaitReplay(store)
	db.assertOnceEach(1)
}

func TestAFrozenServerHoldsOnlyTheFirstCallers(t *testing.T) {
	db, link := behindLink(t)
	store := db.prepared(dbi.Config{DSN: link.DSN(), SpoolDir: db.spool, WriteTimeout: time.Second})
	link.Freeze()

	var callers sync.WaitGroup
	for _, e := range events(0, 10) {
		callers.Go(func() {
			result, err := store.Store(t.Context(), e)
			assert.NoError(t, err)
			assert.True(t, result.Spooled)
		})
	}
	callers.Wait()
	assert.Contains(t, store.Stats().LastError, "no answer within 1s")
	assert.True(t, storeAll(t, store, events(10, 300)...).Spooled) // five minutes, if each were held
	require.NoError(t, store.Close(t.Context()))

	link.Restore()
	replayAll(t, db.newStore(dbi.Config{SpoolDir: db.spool}))
	db.assertOnceEach(300)
}

func TestWithoutASpoolTooLaterCallersLeaveAFrozenServerAlone(t *testing.T) {
	db, link := behindLink(t)
	store := db.prepared(dbi.Config{DSN: link.DSN(), WriteTimeout: time.Second})
	link.Freeze()
	_, err := store.Store(t.Context(), event(0))
	require.ErrorContains(t, err, "no answer within 1s")
	dials := link.Dials()
	testserver.Await(t, "the store tries again by itself", func() bool { return link.Dials() > dials+1 })

	link.Restore()
	last := 0 // each try has an event of its own, since one whose commit was slow may have a row
	testserver.Await(t, "a write gets through", func() bool {
		last++
		_, err := store.Store(t.Context(), event(last))
		return err == nil
	})
	assert.True(t, store.Stats().Up)
	const rowsOf = "SELECT count(*) FROM usage_events WHERE request_id = 'r%d'"
	assert.Zero(t, db.number(fmt.Sprintf(rowsOf, 0)))
	assert.Equal(t, 1, db.number(fmt.Sprintf(rowsOf, last)))
}

func TestALockThatOutlastsTheTimeout(t *testing.T) {
	testserver.Slow(t)
	onBothBackends(t, func(t *testing.T, db *database) {
		var log testserver.Log
		store := db.prepared(dbi.Config{SpoolDir: db.spool, WriteTimeout: time.Second, Logger: log.Logger()})
		earlier := log.Count("events go to the spool") // a slow start is an outage too
		release := db.lock()
		assert.True(t, storeAll(t, store, events(0, 5)...).Spooled)
		assert.False(t, store.Stats().Up)
		assert.Equal(t, earlier+1, log.Count("events go to the spool"))
		release()
		db.awaitReplay(store)
		db.assertOnceEach(5)
	})
}

func TestAServerThatTurnsReadOnly(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t)
	db := newPostgres(t, server.Database("postgres"))
	var lost losses
	store := db.prepared(dbi.Config{SpoolDir: db.spool, OnLost: lost.add})

	server.Set(t, "default_transaction_read_only", "on")
	assert.True(t, storeAll(t, store, events(0, 5)...).Spooled)
	other := newPostgres(t, db.server) // with a spool of its own, whose file the first store never holds
	other.writeSpool(aFile, linesOf(event(0)))
	_, err := other.newStore(dbi.Config{SpoolDir: other.spool}).ReplaySpool(t.Context())
	require.ErrorContains(t, err, "read-only")
	server.Set(t, "default_transaction_read_only", "off")

	db.awaitReplay(store)
	db.assertOnceEach(5)
	assert.Empty(t, lost.ids)
}

func TestAReportWithoutAConnectionDoesNotStopWrites(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.migrate()
	role := "limited_" + db.server.Name
	db.exec("CREATE ROLE "+role+" LOGIN PASSWORD 'pw' CONNECTION LIMIT 1", "GRANT ALL ON usage_events, usage_events_id_seq TO "+role)
	store := db.newStore(dbi.Config{User: role, Password: "pw"})

	release := db.lock()
	var writer sync.WaitGroup
	writer.Go(func() { _, _ = store.Store(t.Context(), event(1)) })
	testserver.Await(t, "the write has the one connection", func() bool { return db.server.Sessions(t, "wait_event_type = 'Lock'") == 1 })
	_, err := store.Report(t.Context(), usagestore.Filter{})
	require.ErrorContains(t, err, "53300")
	assert.True(t, store.Stats().Up)
	release()
	writer.Wait()
	db.assertOnceEach(1)
}

func TestWritesFindTheNewPrimary(t *testing.T) {
	t.Parallel()
	primary := testserver.NewPostgres(t)
	newPostgres(t, primary.Database("postgres")).migrate()
	standby := primary.NewStandby(t)
	primary.Set(t, "synchronous_standby_names", "standby")
	db := newPostgres(t, standby.Database("postgres"))
	store := db.newStore(dbi.Config{DSN: testserver.HostList(db.server, primary.Database("postgres")), SpoolDir: db.spool})

	assert.False(t, storeAll(t, store, events(0, 5)...).Spooled)
	_, err := db.newStore(dbi.Config{}).Report(t.Context(), usagestore.Filter{})
	require.NoError(t, err, "a standby can report")
	primary.Crash()
	assert.True(t, storeAll(t, store, events(5, 10)...).Spooled)
	standby.Promote(t)
	db.awaitReplay(store)
	assert.False(t, storeAll(t, store, events(10, 15)...).Spooled)
	db.assertOnceEach(15)
}

func TestASpoolThatCannotBeWritten(t *testing.T) {
	db, link := behindLink(t)
	now := db.prepared(dbi.Config{DSN: link.DSN(), SpoolDir: db.spool})
	later := db.prepared(dbi.Config{DSN: link.DSN(), SpoolDir: db.spool, FlushInterval: time.Hour})
	require.NoError(t, os.RemoveAll(filepath.Dir(db.spool)))
	require.NoError(t, os.WriteFile(filepath.Dir(db.spool), nil, 0o600))

	assert.Equal(t, usagestore.Result{RequestID: "r1"}, storeAll(t, later, event(1)), "written at once, as it cannot be queued safely")
	db.assertOnceEach(1)
	require.ErrorContains(t, db.newStore(dbi.Config{SpoolDir: db.spool}).Prepare(t.Context()), "not a directory")

	link.Down()
	for _, store := range []*dbi.Store{now, later} {
		_, err := store.Store(t.Context(), event(2))
		require.ErrorContains(t, err, "usage database unreachable")
		require.ErrorContains(t, err, "not a directory")
		assert.True(t, storeTracked(t, store, event(3)).Queued, "the meter's event waits in memory")
	}
	link.Restore()
	testserver.Await(t, "both are written", func() bool { return now.Stats().Held+later.Stats().Held == 0 })
	db.assertOnceEach(2)
}

func TestAMissingTableIsAnOutage(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		spooling, plain := db.prepared(dbi.Config{SpoolDir: db.spool}), db.prepared(dbi.Config{})
		db.exec("ALTER TABLE usage_events RENAME TO away")
		assert.True(t, storeAll(t, spooling, event(1)).Spooled)
		assert.True(t, storeTracked(t, plain, event(2)).Queued)
		_, err := plain.Store(t.Context(), event(3))
		require.ErrorIs(t, err, usagestore.ErrUnavailable)
		for _, store := range []*dbi.Store{spooling, plain} {
			assert.False(t, store.Stats().Up)
			assert.Contains(t, store.Stats().LastError, "usage_events")
		}

		db.exec("ALTER TABLE away RENAME TO usage_events")
		storeAll(t, plain, event(4))
		db.awaitReplay(spooling)
		db.awaitReplay(plain)
		db.assertOnceEach(3)
		assert.Empty(t, db.spooled("rejected"))
	})
}

func TestUpIsFalseBeforeTheFirstConnect(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.newStore(dbi.Config{})
		assert.False(t, store.Stats().Up)
		require.NoError(t, store.Ping(t.Context()))
		assert.True(t, store.Stats().Up)
	})
}

func TestHealthFollowsTheTableWithoutAWrite(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.newStore(dbi.Config{DisableAutoMigrate: true})
		assertDownUntil := func(mend func()) {
			require.ErrorIs(t, store.Ping(t.Context()), usagestore.ErrUnavailable)
			assert.False(t, store.Stats().Up)
			assert.Contains(t, store.Stats().LastError, "usage_events")
			mend()
			testserver.Await(t, "the store is up", func() bool { return store.Stats().Up })
			require.NoError(t, store.Ping(t.Context()))
		}

		assert.ErrorIs(t, store.Prepare(t.Context()), usagestore.ErrUnavailable)
		assertDownUntil(db.migrate)
		db.exec("ALTER TABLE usage_events RENAME TO away")
		assertDownUntil(func() { db.exec("ALTER TABLE away RENAME TO usage_events") })
	})
}
