package dbi_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestWithoutASpoolTrackedEventsWaitInBoundedMemory(t *testing.T) {
	t.Parallel()
	for _, interval := range []time.Duration{0, time.Hour} {
		t.Run(fmt.Sprint(interval), func(t *testing.T) {
			db, link := behindLink(t)
			store := db.prepared(dbi.Config{DSN: link.DSN(), FlushInterval: interval, MaxQueued: 10})
			admitted, done, err := store.Track(t.Context(), nil)
			require.NoError(t, err)
			defer done()

			link.Down()
			for _, e := range events(0, 10) {
				assert.True(t, storeTracked(t, store, e).Queued)
			}
			flush(t, store)
			_, _, err = store.Track(t.Context(), nil)
			require.ErrorIs(t, err, usagestore.ErrQueueFull)
			_, err = store.Store(admitted, event(10))
			require.NoError(t, err, "a request that was admitted has its place")
			flush(t, store)
			assert.Equal(t, 11, store.Stats().Held)

			link.Restore()
			db.awaitReplay(store)
			storeTracked(t, store, event(11))
			flush(t, store)
			db.assertOnceEach(12)
			assert.Zero(t, store.Stats().Lost)
		})
	}
}

func TestAHeldEventWhoseCommitWentThroughIsNotWrittenAgain(t *testing.T) {
	db, link := behindLink(t)
	store := db.prepared(dbi.Config{DSN: link.DSN(), WriteTimeout: time.Second})
	link.Trap(commit, testserver.HoldAnswer)
	assert.True(t, storeTracked(t, store, event(1)).Queued)
	db.awaitReplay(store)
	link.Restore()
	db.assertOnceEach(1)
}

func TestCloseWritesHeldEventsOrFails(t *testing.T) {
	db, link := behindLink(t)
	var lost losses
	unlucky, lucky := db.prepared(dbi.Config{DSN: link.DSN(), OnLost: lost.add}), db.prepared(dbi.Config{DSN: link.DSN()})
	link.Down()
	storeTracked(t, unlucky, event(1))
	storeTracked(t, lucky, event(2))

	require.ErrorContains(t, unlucky.Close(t.Context()), "1 usage events lost")
	assert.Equal(t, []string{"r1"}, lost.ids)
	assert.EqualValues(t, 1, unlucky.Stats().Lost)
	_, _, err := unlucky.Track(t.Context(), nil)
	require.ErrorIs(t, err, dbi.ErrClosed)

	link.Restore()
	require.NoError(t, lucky.Close(t.Context()))
	db.assertOnceEach(1)
}

func TestCloseLogsWhatIsOnlyInMemoryWhenItsContextEnds(t *testing.T) {
	db, link := behindLink(t)
	var log testserver.Log
	store := db.prepared(dbi.Config{DSN: link.DSN(), FlushInterval: time.Hour, Logger: log.Logger()})
	db.exec("ALTER TABLE usage_events RENAME TO away")
	storeTracked(t, store, event(1))
	require.Equal(t, 1, flush(t, store).Held)
	link.Freeze()
	defer link.Down()
	storeTracked(t, store, event(2)) // this one is still queued

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	err := store.Close(ended)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, "2 usage events")
	for _, id := range []string{"r1", "r2"} {
		assert.Regexp(t, `request_id=`+id+` .*\\"output_tokens\\":3`, log.String())
	}
}
