package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Writer implements [database.Writer].
type Writer struct {
	*Pool
	opened atomic.Pointer[files] // by the latest connection

	turn     chan struct{} // held by whoever uses the connection, or inserter
	inserter *inserter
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
	return w, nil
}

func (w *Writer) connect(ctx context.Context, base driver.Connector) (driver.Conn, error) {
	if w.opened.Swap(nil).databaseMoved() { // since the last connection was closed
		w.logReplaced()
		return nil, errReplaced
	}
	if err := os.MkdirAll(filepath.Dir(w.config.Path), 0o700); err != nil {
		return nil, err
	}
	conn, err := base.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := useWAL(ctx, conn.(driver.ExecerContext)); err != nil {
		_ = conn.Close() // it has written nothing
		return nil, err
	}
	w.opened.Store(identify(w.config.Path))
	return conn, nil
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

var errReplaced = &database.Error{Class: database.Replaced, Text: "the SQLite file was deleted, renamed or replaced"}

// checkFiles fails if the connection writes to files that the path no longer leads to.
func (w *Writer) checkFiles() error {
	if w.opened.Load().moved() {
		return errReplaced
	}
	return nil
}

func (w *Writer) abandonFiles(ctx context.Context) {
	// The WAL does not follow a renamed file, which would then lack its latest rows.
	_, _ = w.db.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)") // if it fails, a retry would too
	w.opened.Swap(nil).removeOrphans()
	w.Pool.Disconnect()
	w.logReplaced()
}

func (w *Writer) logReplaced() {
	w.config.Logger.Error("usage database: the SQLite file was deleted, renamed or replaced while in use; "+
		"events go to the file that has its name now, or to a new one", "path", w.config.Path)
}

// Ping implements [database.Writer].
func (w *Writer) Ping(ctx context.Context) error {
	return w.exclusively(ctx, func() error {
		if err := w.db.PingContext(ctx); err != nil {
			return err
		}
		return w.checkFiles()
	})
}

// Insert implements [database.Writer]. It needs no lock of its own: the transaction
// begins by taking SQLite's.
func (w *Writer) Insert(ctx context.Context, columns record.Columns, records []*record.Record, rule record.Rule) (int, error) {
	err := w.exclusively(ctx, func() error {
		if err := w.prepare(ctx, columns); err != nil {
			return err
		}
		return w.transact(ctx, nil, func(tx *sql.Tx) (err error) {
			if rule != record.NoRepeats {
				records, err = missing(ctx, session{tx}, rule.Search(records))
			}
			if err == nil {
				err = w.inserter.insert(tx, records)
			}
			// Checked last, so that no row is acknowledged in a file that was gone by then.
			if replaced := w.checkFiles(); replaced != nil {
				return replaced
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
	return w.exclusively(ctx, func() error { return w.Pool.Snapshot(ctx, fn) })
}

// Alter implements [database.Writer].
func (w *Writer) Alter(ctx context.Context, fn func(database.Session) error) error {
	return w.exclusively(ctx, func() error {
		return w.transact(ctx, nil, func(tx *sql.Tx) error { return fn(session{tx}) })
	})
}

// BuildIndex implements [database.Writer]. SQLite builds an index only under its write lock.
func (*Writer) BuildIndex(context.Context, database.Index) error { return errors.ErrUnsupported }

// Disconnect implements [database.Pool]. It keeps a connection whose files have moved, so
// that its next use can save their WAL.
func (w *Writer) Disconnect() {
	if w.checkFiles() == nil {
		w.Pool.Disconnect()
	}
}

// Close implements [database.Pool].
func (w *Writer) Close() error {
	if w.db.Stats().OpenConnections > 0 && w.checkFiles() != nil {
		_ = w.Ping(context.Background()) // it saves the WAL of a file that has been renamed
	}
	return w.Pool.Close()
}
