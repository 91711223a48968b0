//go:build unix

package dbi_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func requestsIn(t *testing.T, path string) int64 {
	t.Helper()
	reader, err := dbi.NewReader(dbi.Config{Path: path})
	require.NoError(t, err)
	defer reader.Close()
	report, err := reader.Report(t.Context(), usagestore.Filter{})
	require.NoError(t, err)
	return report.Totals.Requests
}

func TestASQLiteFileThatGoesAwayLosesNoLaterEvent(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		move          func(path string, store *dbi.Store) error
		atPath, aside int64
	}{
		"deleted": {func(path string, _ *dbi.Store) error { return os.Remove(path) }, 60, 0},
		"deleted with its WAL": {func(path string, _ *dbi.Store) error {
			return errors.Join(os.Remove(path), os.Remove(path+"-wal"), os.Remove(path+"-shm"))
		}, 60, 0},
		"deleted between connections": {func(path string, store *dbi.Store) error {
			return errors.Join(store.Disconnect(t.Context()), os.Remove(path))
		}, 60, 0},
		"renamed":            {func(path string, _ *dbi.Store) error { return os.Rename(path, path+".old") }, 60, 10},
		"its WAL is deleted": {func(path string, _ *dbi.Store) error { return os.Remove(path + "-wal") }, 70, 0},
		"replaced by a backup": {func(path string, _ *dbi.Store) error {
			backup := newSQLite(t)
			store := backup.newStore(dbi.Config{})
			storeAll(t, store, event(999))
			return errors.Join(store.Close(t.Context()), os.Rename(backup.path, path))
		}, 61, 0},
	} {
		for _, interval := range []time.Duration{0, time.Hour} {
			db := newSQLite(t)
			var log testserver.Log
			store := db.newStore(dbi.Config{SpoolDir: db.spool, FlushInterval: interval, Logger: log.Logger()})
			storeAll(t, store, events(0, 10)...)
			flush(t, store)

			require.NoError(t, c.move(db.path, store))
			storeAll(t, store, events(10, 70)...)
			flush(t, store)
			assert.Equal(t, c.atPath, requestsIn(t, db.path), name)
			if c.aside > 0 {
				assert.Equal(t, c.aside, requestsIn(t, db.path+".old"), name)
			}
			assert.Equal(t, 1, log.Count("level=ERROR"), name)
			assert.Equal(t, 1, log.Count("\n"), name)
		}
	}
}
