package dbi_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// commit ends the message that commits. "READ COMMITTED" does not match it.
const commit = "COMMIT\x00"

// insertRows is in the message with the rows. "INSERT" alone would match a look at the catalog too.
const insertRows = "INSERT INTO"

func TestALostAnswerToCommit(t *testing.T) {
	db, link := behindLink(t)
	now := db.prepared(dbi.Config{DSN: link.DSN()})
	sprung := link.Trap(commit, testserver.LoseAnswer)
	storeAll(t, now, event(0))
	<-sprung
	db.assertOnceEach(1)

	later := db.prepared(dbi.Config{DSN: link.DSN(), FlushInterval: time.Hour})
	sprung = link.Trap(commit, testserver.LoseAnswer)
	storeAll(t, later, events(1, 6)...)
	assert.Equal(t, usagestore.FlushResult{Written: 5}, flush(t, later))
	<-sprung
	db.assertOnceEach(6)
}

func TestACommitThatArrivesAfterTheRetryHasBegun(t *testing.T) {
	db, link := behindLink(t)
	store := db.prepared(dbi.Config{DSN: link.DSN(), FlushInterval: time.Hour})
	for _, n := range []int{1, 5, 2000} { // one row and several are different statements, and many take more than one
		db.exec("DELETE FROM usage_events")
		storeAll(t, store, events(0, n)...)
		link.Trap(commit, testserver.DelayMessage)
		flushed := make(chan error)
		go func() {
			_, err := store.Flush(t.Context())
			flushed <- err
		}()
		testserver.Await(t, "the retry waits for the first attempt", func() bool {
			return db.server.Sessions(t, "wait_event = 'advisory'") == 1 || db.count() > 0
		})
		link.Restore()
		require.NoError(t, <-flushed)
		testserver.Await(t, "the first attempt is over", func() bool { return db.server.Sessions(t, "state <> 'idle'") == 0 })
		db.assertOnceEach(n)
	}
}

func TestAFrozenWriteThatIsRetriedElsewhereAndThenThaws(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		text  string
		fault testserver.Fault
	}{
		"before the rows": {insertRows, testserver.HoldMessage},
		"after the rows":  {insertRows, testserver.HoldAnswer},
		"before COMMIT":   {commit, testserver.HoldMessage},
		"after COMMIT":    {commit, testserver.HoldAnswer},
	} {
		t.Run(name, func(t *testing.T) {
			db, link := behindLink(t)
			store := db.prepared(dbi.Config{DSN: link.DSN(), SpoolDir: db.spool, WriteTimeout: time.Second})
			link.Trap(c.text, c.fault)
			assert.True(t, storeAll(t, store, event(1)).Spooled)
			db.awaitReplay(store) // while the first attempt still hangs
			require.NoError(t, store.Close(t.Context()))

			link.Restore()
			testserver.Await(t, "the first attempt is over", func() bool { return db.server.Sessions(t, "true") == 0 })
			db.assertOnceEach(1)
		})
	}
}

func TestAReplayThatHangsBlocksOthersOnlyBriefly(t *testing.T) {
	db, link := behindLink(t)
	other := db.prepared(dbi.Config{})
	db.writeSpool("usage-spool-a-1.jsonl", linesOf(events(0, 5)...))
	sprung := link.Trap(commit, testserver.HoldMessage)
	hanging := db.prepared(dbi.Config{DSN: link.DSN(), SpoolDir: db.spool, WriteTimeout: time.Second})
	<-sprung
	storeAll(t, other, event(5)) // the link still holds the session with the lock
	db.awaitReplay(hanging)
	link.Restore()
	db.assertOnceEach(6)
}

func TestWithoutASpoolTheCallerIsToldWhenTheOutcomeIsUnknown(t *testing.T) {
	db, link := behindLink(t)
	for text, unknown := range map[string]bool{insertRows: false, commit: true} {
		var result usagestore.Result
		var err error
		testserver.Await(t, "a write gets that far before its timeout", func() bool {
			store := db.prepared(dbi.Config{DSN: link.DSN(), WriteTimeout: time.Second})
			sprung := link.Trap(text, testserver.HoldMessage)
			result, err = store.Store(t.Context(), event(1))
			return err != nil && testserver.Happened(sprung)
		})
		assert.Equal(t, "r1", result.RequestID)
		assert.Equal(t, unknown, errors.Is(err, usagestore.ErrOutcomeUnknown), err)
	}
}

func TestNothingCountsAsCommittedWithoutTheSynchronousStandby(t *testing.T) {
	t.Parallel()
	t.Run("on the shipped table", func(t *testing.T) { testWithoutTheStandby(t, "SELECT") })
	t.Run("with a unique index", func(t *testing.T) { testWithoutTheStandby(t, "CREATE UNIQUE INDEX ON usage_events (request_id)") })
}

func testWithoutTheStandby(t *testing.T, setUp string) {
	t.Parallel()
	primary := testserver.NewPostgres(t)
	db := newPostgres(t, primary.Database("postgres"))
	db.noFolds = true
	store := db.prepared(dbi.Config{SpoolDir: db.spool})
	db.exec(setUp)
	standby := primary.NewStandby(t)
	primary.Set(t, "synchronous_standby_names", "standby")
	standby.Stop()

	stored := make(chan usagestore.Result, 1)
	go func() {
		result, _ := store.Store(t.Context(), event(1))
		stored <- result
	}()
	// Cancelling the wait leaves the row on the primary alone, where the retry finds it.
	cancelled := 0
	for range 2 {
		waiting := fmt.Sprint("wait_event = 'SyncRep' AND pid <> ", cancelled)
		testserver.Await(t, "an attempt waits for the standby", func() bool { return len(stored) > 0 || db.server.Sessions(t, waiting) == 1 })
		require.Empty(t, stored)
		cancelled = db.number("SELECT pid FROM pg_stat_activity WHERE " + waiting)
		db.exec(fmt.Sprintf("SELECT pg_cancel_backend(%d)", cancelled))
	}
	assert.True(t, (<-stored).Spooled)

	standby.Start(t)
	db.awaitReplay(store)
	primary.Crash()
	standby.Promote(t)
	newPostgres(t, standby.Database("postgres")).assertOnceEach(1)
}
