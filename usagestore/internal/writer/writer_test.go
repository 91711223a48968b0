package writer_test

import (
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/backlog"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/writer"
)

func newWriter(interval time.Duration, log backlog.Backlog, commit func([]*record.Record)) *writer.Writer {
	return writer.New(writer.Config{
		Interval: interval, MaxQueued: 10, Timeout: 5 * time.Second, Backlog: log, Logger: slog.New(slog.DiscardHandler),
		Outage: func() error { return nil }, Lost: func([]*record.Record) {}, Settled: func() {},
		Commit: func(records []*record.Record) {
			commit(records)
			record.SetState(records, record.Written)
		},
	})
}

func store(w *writer.Writer) error {
	_, err := w.Store(record.New(&usagestore.Event{}))
	return err
}

func TestCallersWhoComeDuringACommitShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		w := newWriter(0, backlog.NewMemory(10), func(records []*record.Record) {
			sizes = append(sizes, len(records))
			time.Sleep(time.Second)
		})
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { assert.NoError(t, store(w)) })
			synctest.Wait()
		}
		callers.Wait()
		assert.Equal(t, []int{1, 49}, sizes)
	})
}

func TestAPanicInAWriteBlocksNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		panics := true
		w := newWriter(0, backlog.NewMemory(10), func([]*record.Record) {
			if panics {
				panic("boom")
			}
		})
		require.ErrorIs(t, store(w), usagestore.ErrOutcomeUnknown)
		panics = false
		require.NoError(t, store(w))
		_, err := w.Close().Wait(t.Context())
		require.NoError(t, err)
		require.ErrorIs(t, store(w), usagestore.ErrClosed)
	})
}

func TestAFullQueueFailsACallerAndHoldsATrackedEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, memory := make(chan struct{}), backlog.NewMemory(10)
		defer close(release)
		w := newWriter(time.Hour, memory, func([]*record.Record) { <-release })
		for range 10 {
			require.NoError(t, store(w))
		}
		require.ErrorIs(t, store(w), usagestore.ErrQueueFull)

		tracked := record.New(&usagestore.Event{})
		tracked.Tracked = true
		result, err := w.Store(tracked)
		require.NoError(t, err)
		assert.True(t, result.Queued)
		assert.Equal(t, 1, memory.Len())
	})
}

// slowDisk is a backlog whose journals take a minute for each record.
type slowDisk struct{ *backlog.Memory }

type slowJournal struct{ backlog.Journal }

func (d slowDisk) NewJournal() backlog.Journal { return slowJournal{d.Memory.NewJournal()} }

func (slowJournal) Add(*record.Record) error { time.Sleep(time.Minute); return nil }

func TestASlowDiskHoldsNoLockAndAFlushWaitsForItsRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWriter(time.Hour, slowDisk{backlog.NewMemory(10)}, func([]*record.Record) {})
		go func() { assert.NoError(t, store(w)) }()
		synctest.Wait()
		assert.Equal(t, 1, w.Stats().Queued) // in a bubble, this would deadlock on a held mutex
		result, err := w.Flush().Wait(t.Context())
		require.NoError(t, err)
		assert.Equal(t, usagestore.FlushResult{Written: 1}, result)
	})
}
