//go:build unix

package dbi_test

import (
	"bufio"
	"errors"
	"os"
	"syscall"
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
			// The store may have removed the last two by then.
			return errors.Join(os.Remove(path), os.RemoveAll(path+"-wal"), os.RemoveAll(path+"-shm"))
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
			db.noFolds = true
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

func TestAReportIsTheFirstToMeetABackup(t *testing.T) {
	t.Parallel()
	db, backup := newSQLite(t), newSQLite(t)
	saved := backup.newStore(dbi.Config{FlushInterval: time.Hour})
	storeAll(t, saved, events(1000, 2000)...)
	require.NoError(t, saved.Close(t.Context()))
	store := db.newStore(dbi.Config{})
	storeAll(t, store, events(0, 10)...)

	require.NoError(t, os.Rename(backup.path, db.path))
	report, err := store.Report(t.Context(), usagestore.Filter{})
	require.NoError(t, err)
	assert.EqualValues(t, 1000, report.Totals.Requests)
	storeAll(t, store, event(10))
	require.NoError(t, store.Close(t.Context()))
	db.assertOnceEach(1001)
}

// startWriter returns once another process has stored some events. That process keeps its
// store open until exit is called.
func (db *database) startWriter(from, to int) (process *os.Process, exit func()) {
	db.Helper()
	cmd := child(db.T, childJob{DSN: db.dsn, From: from, To: to, Linger: true})
	stdin, err := cmd.StdinPipe()
	require.NoError(db, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(db, err)
	require.NoError(db, cmd.Start())
	require.True(db, bufio.NewScanner(stdout).Scan(), "the process has stored its events")
	return cmd.Process, func() { require.NoError(db, errors.Join(stdin.Close(), cmd.Wait())) }
}

func TestADeletedWALIndexLosesNoRowOfEitherProcess(t *testing.T) {
	t.Parallel()
	t.Run("both go on writing", func(t *testing.T) {
		db := newSQLite(t)
		store := db.newStore(dbi.Config{})
		storeAll(t, store, events(0, 10)...)
		require.NoError(t, os.Remove(db.path+"-shm"))
		_, exit := db.startWriter(10, 20)
		storeAll(t, store, events(20, 30)...)
		exit()
		require.NoError(t, store.Close(t.Context()))
		db.assertOnceEach(30)
	})
	t.Run("the second has exited before the first notices", func(t *testing.T) {
		db := newSQLite(t)
		first, exitFirst := db.startWriter(0, 10)
		require.NoError(t, first.Signal(syscall.SIGSTOP))
		require.NoError(t, os.Remove(db.path+"-shm"))
		_, exitSecond := db.startWriter(10, 20)
		exitSecond()
		require.NoError(t, first.Signal(syscall.SIGCONT))
		exitFirst()
		db.assertOnceEach(20)
	})
}

func TestAProcessStartsBesideAnIdleOneWhoseFileWasRenamed(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	idle := db.newStore(dbi.Config{})
	storeAll(t, idle, events(0, 10)...)
	require.NoError(t, os.Rename(db.path, db.path+".old"))

	require.NoError(t, child(t, childJob{DSN: db.dsn, From: 10, To: 15}).Run())
	storeAll(t, idle, event(15))
	assert.EqualValues(t, 6, requestsIn(t, db.path))
	assert.EqualValues(t, 10, requestsIn(t, db.path+".old"))
}
