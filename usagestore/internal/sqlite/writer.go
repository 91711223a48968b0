package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// largeInsert is a number of rows well below those at which SQLite's cache fills, and it
// begins to write to the WAL before the commit.
const largeInsert = 100

// Writer implements [database.Writer].
type Writer struct {
	*Pool
	beside *Pool                 // reads while the connection writes
	opened atomic.Pointer[files] // by the latest connection
	// unreported means that files were abandoned, and no statement has failed for it yet.
	unreported atomic.Bool

	turn     chan struct{} // held by whoever uses the connection, or inserter
	inserter *inserter

	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
}

// NewWriter returns the connection for writes and migrations. It opens no file yet.
func NewWriter(config Config) (*Writer, error) {
	w := &Writer{turn: make(chan struct{}, 1)}
	pool, err := newPool(config, url.Values{
		"_synchronous": {"FULL"}, // NORMAL could lose a commit to a power failure, after its spool lines are gone
		"_txlock":      {"immediate"},
		"_pragma": {
			"cache_size(-16384)",
			"temp_store(MEMORY)",       // for the journal that an insert of many rows keeps
			"wal_autocheckpoint(4096)", // commits rewrite the same index pages, and a checkpoint copies each once
		},
	}, 1, w.connect)
	if err != nil {
		return nil, err
	}
	pool.db.SetMaxOpenConns(1)
	w.Pool = pool
	if w.beside, err = NewReader(config); err != nil {
		return nil, err
	}

	life, stop := context.WithCancel(context.Background())
	w.stopWatching = stop
	w.watcher.Go(func() { w.watchFiles(life) })
	return w, nil
}

// connect fails with errReplaced, once, if the files have changed since the last
// connection, so that the caller prepares the new database.
func (w *Writer) connect(ctx context.Context, base driver.Connector) (driver.Conn, error) {
	previous, unreported := w.opened.Swap(nil), w.unreported.Swap(false)
	if previous.databaseMoved() {
		w.logReplaced()
		return nil, errReplaced
	}
	if unreported {
		return nil, errReplaced
	}
	if err := os.MkdirAll(filepath.Dir(w.config.Path), 0o700); err != nil {
		return nil, err
	}

	// Another store needs a moment to notice that its files have moved, and let go of them.
	deadline := time.Now().Add(w.config.Timeout / 2) // the other half is for the write
	for {
		conn, err := w.open(ctx, base)
		if !metStaleIndex(err) || ctx.Err() != nil || time.Now().After(deadline) {
			return conn, err
		}
		await.Sleep(ctx, watchInterval/10)
	}
}

func (w *Writer) open(ctx context.Context, base driver.Connector) (driver.Conn, error) {
	conn, err := base.Connect(ctx)
	if err != nil {
		return nil, err
	}
	err = useWAL(ctx, conn.(driver.ExecerContext))
	opened := identify(w.config.Path)
	if err == nil && opened.wal.info != nil && opened.index.info == nil {
		err = errIndexDeleted
	}
	if err != nil {
		_ = conn.Close() // it has written nothing
		return nil, err
	}
	w.opened.Store(opened)
	return conn, nil
}

// errIndexDeleted arises because all connections of a process share one WAL index.
var errIndexDeleted = errors.New("the -shm file was deleted, and another connection of this process still has it open")

// metStaleIndex reports whether a connect has failed on a WAL index that is out of date.
// SQLite reports a short read if the index lists pages that the WAL does not have.
func metStaleIndex(err error) bool {
	e, fromSQLite := errors.AsType[*modernc.Error](err)
	return errors.Is(err, errIndexDeleted) || fromSQLite && e.Code() == sqlite3.SQLITE_IOERR_SHORT_READ
}

// useWAL switches the file to WAL mode, and reads from it, which opens the WAL. It waits
// by itself, because SQLite does not when several processes switch a new file at once.
func useWAL(ctx context.Context, conn driver.ExecerContext) error {
	for {
		_, err := conn.ExecContext(ctx, "PRAGMA journal_mode = WAL; PRAGMA schema_version", nil)
		code := resultCode(err)
		if code == sqlite3.SQLITE_READONLY { // it can still be inspected
			return nil
		}
		if code != sqlite3.SQLITE_BUSY || !await.Sleep(ctx, 5*time.Millisecond) {
			return err
		}
	}
}

// exclusively runs fn, and gives the connection up if fn finds that its files are gone.
func (w *Writer) exclusively(ctx context.Context, fn func() error) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return w.classify(ctx.Err())
	}
	err := fn()
	if errors.Is(err, errReplaced) && w.db.Stats().OpenConnections > 0 {
		w.abandonFiles(ctx)
	}
	return w.classify(err)
}

// Insert implements [database.Writer]. It needs no lock of its own: the transaction
// begins by taking SQLite's.
func (w *Writer) Insert(ctx context.Context, columns record.Columns, records []*record.Record, rule record.Rule, screen database.Screen) (int, error) {
	err := w.exclusively(ctx, func() error {
		if err := w.prepare(ctx, columns); err != nil {
			return err
		}
		return w.transact(ctx, nil, func(tx *sql.Tx) (err error) {
			if len(records) >= largeInsert && w.opened.Load().moved() {
				return errReplaced
			}
			if rule != record.NoRepeats {
				records, err = missing(ctx, session{tx}, rule.Search(records))
				if err == nil {
					records, err = screen(ctx, session{tx}, records)
				}
			}
			if err == nil {
				err = w.inserter.insert(tx, records)
			}
			// Checked last, so that no row is acknowledged in a file that was gone by then.
			if w.opened.Load().moved() {
				return errReplaced
			}
			return err
		})
	})
	return len(records), err
}

func (w *Writer) prepare(ctx context.Context, columns record.Columns) error {
	if w.inserter != nil && w.inserter.columns.Names() == columns.Names() {
		return nil
	}
	fresh, err := prepareInserter(ctx, w.db, columns)
	if err != nil {
		return err
	}
	if w.inserter != nil {
		w.inserter.close()
	}
	w.inserter = fresh
	return nil
}

// Snapshot implements [database.Pool].
func (w *Writer) Snapshot(ctx context.Context, fn func(database.Session) error) error {
	return w.exclusively(ctx, func() error {
		if w.usesMovedFiles() {
			return errReplaced
		}
		return w.Pool.Snapshot(ctx, fn)
	})
}

// Alter implements [database.Writer].
func (w *Writer) Alter(ctx context.Context, fn func(database.Session) error) error {
	return w.Transact(ctx, fn)
}

// BuildIndex implements [database.Writer]. SQLite builds an index only under its write lock.
func (*Writer) BuildIndex(context.Context, database.Index) error { return errors.ErrUnsupported }

// Disconnect implements [database.Pool]. It keeps a connection whose files have moved, which
// only abandonFiles can close safely.
func (w *Writer) Disconnect() {
	if !w.usesMovedFiles() {
		w.Pool.Disconnect()
	}
}

// Close implements [database.Pool].
func (w *Writer) Close() error {
	w.stopWatching()
	w.watcher.Wait()
	_ = w.CheckFiles(context.Background()) // it saves the WAL of a file that has been renamed
	return errors.Join(w.beside.Close(), w.Pool.Close())
}
