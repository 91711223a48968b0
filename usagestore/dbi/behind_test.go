package dbi_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestWhatWritesTheQueue(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.prepared(dbi.Config{FlushInterval: time.Hour, SpoolDir: db.spool})
		for i, write := range []func() error{
			func() error { assert.Equal(t, usagestore.FlushResult{Written: 3}, flush(t, store)); return nil },
			func() error { _, err := store.Report(t.Context(), usagestore.Filter{}); return err },
			func() error { return store.Disconnect(t.Context()) },
			func() error { return store.Close(t.Context()) },
		} {
			result := storeAll(t, store, events(3*i, 3*i+3)...)
			assert.Equal(t, usagestore.Result{RequestID: result.RequestID, Queued: true}, result)
			assert.Equal(t, 3*i, db.count())
			assert.Len(t, db.spooled(), 3)
			assert.Equal(t, 3, store.Stats().Queued)
			assert.Zero(t, replayAll(t, db.newStore(dbi.Config{SpoolDir: db.spool})), "the lines are not for others")

			require.NoError(t, write())
			db.assertOnceEach(3*i + 3)
			assert.Empty(t, db.spooled())
		}

		storeAll(t, db.newStore(dbi.Config{FlushInterval: 10 * time.Millisecond}), event(12))
		testserver.Await(t, "the timer has flushed", func() bool { return db.count() == 13 })
	})
}

func TestAFullBatchDoesNotWaitForTheTimer(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.prepared(dbi.Config{FlushInterval: time.Hour, SpoolDir: db.spool})
		storeAll(t, store, events(0, 5003)...)
		testserver.Await(t, "the full batch is written", func() bool { return store.Stats().Queued == 3 })
		db.assertOnceEach(5000)
		assert.Len(t, db.spooled(), 3)
	})
}

func TestPastMaxQueuedEventsWaitOnDisk(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.prepared(dbi.Config{FlushInterval: time.Hour, SpoolDir: db.spool, MaxQueued: 10})
		release := db.lock()
		assert.True(t, storeAll(t, store, events(0, 5200)...).Queued)
		assert.Len(t, db.spooled(), 5200)
		release()
		flush(t, store)
		db.assertOnceEach(5200)
		assert.Empty(t, db.spooled())
	})
}

func TestPastMaxQueuedWithoutASpoolTheCallerWaits(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		healthy := db.prepared(dbi.Config{FlushInterval: time.Hour, MaxQueued: 5})
		storeAll(t, healthy, events(0, 23)...)
		assert.LessOrEqual(t, healthy.Stats().Queued, 5)
		flush(t, healthy)
		db.assertOnceEach(23)

		var lost losses
		stuck := db.prepared(dbi.Config{FlushInterval: time.Hour, MaxQueued: 5, WriteTimeout: 500 * time.Millisecond, OnLost: lost.add})
		db.lock()
		storeAll(t, stuck, events(23, 28)...)
		_, err := stuck.Store(t.Context(), event(28))
		require.ErrorIs(t, err, usagestore.ErrQueueFull)
		_ = stuck.Close(t.Context())
		assert.Equal(t, []string{"r23", "r24", "r25", "r26", "r27"}, lost.ids)
	})
}

func TestACancelledFlushLosesNothing(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.prepared(dbi.Config{FlushInterval: time.Hour})
		release := db.lock()
		storeAll(t, store, events(0, 5)...)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := store.Flush(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, store.Close(ctx), context.DeadlineExceeded)
		release()
		require.NoError(t, store.Close(t.Context()))
		db.assertOnceEach(5)
	})
}

func TestOneBadEventLosesOnlyItself(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		var lost losses
		store := db.prepared(dbi.Config{FlushInterval: time.Hour, SpoolDir: db.spool, OnLost: lost.add})
		db.refuse()
		all := events(0, 100)
		all[0].Model, all[57].Model = "bad", "bad"
		storeAll(t, store, all...)

		assert.Equal(t, usagestore.FlushResult{Written: 98, Lost: 2}, flush(t, store))
		assert.Equal(t, []string{"r0", "r57"}, lost.ids)
		require.ErrorContains(t, lost.last, "no_bad")
		db.assertOnceEach(98)
		assert.Empty(t, db.spooled())
		assert.Len(t, db.spooled("rejected"), 2)

		storeAll(t, store, all[0])
		require.ErrorContains(t, store.Close(t.Context()), "1 usage events lost")
		require.ErrorContains(t, store.Close(t.Context()), "1 usage events lost")
		assert.Len(t, lost.ids, 3)
	})
}

func TestOnLostMayPanicOrUseTheStore(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		var log testserver.Log
		var store *dbi.Store
		lastCall := make(chan struct{})
		store = db.prepared(dbi.Config{FlushInterval: time.Hour, Logger: log.Logger(), OnLost: func(e usagestore.Event, _ error) {
			switch e.RequestID {
			case "r0":
				panic("boom")
			case "r1":
				e.Model = "mended"
				_, err := store.Store(t.Context(), e)
				assert.NoError(t, err)
				_, err = store.Report(t.Context(), usagestore.Filter{})
				assert.NoError(t, err)
			default:
				assert.NoError(t, store.Close(t.Context()))
				close(lastCall)
			}
		}})
		db.refuse()
		for _, e := range events(0, 3) {
			e.Model = "bad"
			storeAll(t, store, e)
		}
		assert.Equal(t, 3, flush(t, store).Lost)
		<-lastCall // Flush does not wait for a call that is slow
		db.assertOnceEach(1)
		assert.Equal(t, 1, log.Count("OnLost panicked"))
	})
}

func TestWithoutOnLostTheLogHasTheEvent(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		var log testserver.Log
		store := db.prepared(dbi.Config{FlushInterval: time.Hour, Logger: log.Logger()})
		db.refuse()
		storeAll(t, store, usagestore.Event{RequestID: "r1", Model: "bad", CachedTokens: new(int64(41))})
		flush(t, store)
		assert.Equal(t, 1, log.Count("\n"))
		assert.Regexp(t, "request_id=r1 .* backend="+string(db.backend), log.String())
		assert.Contains(t, log.String(), `\"cached_tokens\":41`)
		assert.NotContains(t, log.String(), db.dsn)
	})
}

func TestCloseFailsWhileEventsWaitForOnLost(t *testing.T) {
	t.Parallel()
	var lost losses
	var log testserver.Log
	release := make(chan struct{})
	store := newSQLite(t).newStore(dbi.Config{
		FlushInterval: time.Millisecond, DisableAutoMigrate: true, Logger: log.Logger(),
		OnLost: func(e usagestore.Event, err error) { <-release; lost.add(e, err) },
	})
	storeAll(t, store, events(0, 200)...)
	testserver.Await(t, "all have left the queue", func() bool { return store.Stats().Queued == 0 })
	assert.EqualValues(t, 200, store.Stats().Lost)
	require.ErrorContains(t, store.Close(t.Context()), "199 lost usage events are still waiting for OnLost")
	assert.Equal(t, 199, log.Count("still waiting for OnLost"))

	close(release)
	require.NoError(t, store.Close(t.Context()))
	assert.Len(t, lost.ids, 200)
}
