package sqlite

import (
	"context"
	"database/sql/driver"
	"net/url"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// This file is what the writer does when its files are deleted, renamed or replaced.

// watchInterval is how long an idle writer may keep files that have moved. Until it lets
// go of them, no other process can use the path safely.
const watchInterval = 250 * time.Millisecond

var errReplaced = &database.Error{Class: database.Replaced, Text: "the SQLite file was deleted, renamed or replaced"}

// watchFiles runs until ctx ends.
func (w *Writer) watchFiles(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = w.CheckFiles(ctx) // the next statement fails with it too
		case <-ctx.Done():
			return
		}
	}
}

// CheckFiles implements [database.Writer]. Unless the files have moved, it waits for no write.
func (w *Writer) CheckFiles(ctx context.Context) error {
	if !w.opened.Load().moved() && !w.unreported.Load() {
		return nil
	}
	return w.exclusively(ctx, func() error {
		if w.usesMovedFiles() {
			w.unreported.Store(true)
			return errReplaced
		}
		if w.unreported.Load() || w.opened.Load().databaseMoved() {
			return errReplaced
		}
		return nil // SQLite itself deleted the WAL, when the connection was closed
	})
}

// usesMovedFiles reports whether a connection is open, on files that the path no longer
// leads to.
func (w *Writer) usesMovedFiles() bool {
	return w.opened.Load().moved() && w.db.Stats().OpenConnections > 0
}

// abandonFiles closes a connection whose files have moved. The caller has the turn.
func (w *Writer) abandonFiles(ctx context.Context) {
	ctx = context.WithoutCancel(ctx) // this is the only chance to save the WAL
	old := w.opened.Load()
	if old.walIsStranded() {
		_, _ = w.db.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)") // if it fails, a retry would too
	}
	if old.databaseMoved() {
		old.removeOrphans()
		w.Pool.Disconnect()
	} else {
		w.disconnectWithoutCheckpoint(ctx)
	}
	w.opened.Store(nil) // last, so that CheckFiles waits until the path is safe to open
	w.logReplaced()
}

// disconnectWithoutCheckpoint leaves the database and the WAL at the path as they are.
//
// The last connection to close copies the WAL to the database and deletes it. With an
// index that is out of date, that would drop the rows of other processes. The driver has
// no setting against it, so a read-only connection, which cannot do it, is made the last.
func (w *Writer) disconnectWithoutCheckpoint(ctx context.Context) {
	defer w.Pool.Disconnect() // if the other connection cannot be made
	connector, err := newConnector(w.config, url.Values{"mode": {"ro"}})
	if err != nil {
		return
	}
	last, err := connector.Connect(ctx)
	if err != nil {
		return
	}
	_, _ = last.(driver.ExecerContext).ExecContext(ctx, "PRAGMA schema_version", nil) // even a read that fails takes the lock
	w.Pool.Disconnect()
	_ = last.Close() // it has written nothing
}

func (w *Writer) logReplaced() {
	w.config.Logger.Error("usage database: the SQLite file, or its -wal or -shm, was deleted, renamed or replaced while in use; "+
		"events go to the file that has its name now, or to a new one", "path", w.config.Path)
}
