package sqlite

import (
	"context"
	"database/sql"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// Transact implements [database.Writer].
func (w *Writer) Transact(ctx context.Context, fn func(database.Session) error) error {
	return w.exclusively(ctx, func() error {
		if w.usesMovedFiles() {
			return errReplaced
		}
		return w.transact(ctx, nil, func(tx *sql.Tx) error { return fn(session{tx}) })
	})
}

// Derive implements [database.Writer]. It reads on a connection of its own, while others write.
func (w *Writer) Derive(ctx context.Context, read func(database.Session) (bool, error), write func(database.Session) error) error {
	// Opening the writer's connection tells which files the path leads to.
	if err := w.Snapshot(ctx, func(database.Session) error { return nil }); err != nil {
		return err
	}
	files := w.opened.Load()
	var needed bool
	err := w.beside.Snapshot(ctx, func(tx database.Session) (err error) {
		needed, err = read(tx)
		return err
	})
	if err != nil || !needed {
		return err
	}
	return w.Transact(ctx, func(tx database.Session) error {
		if w.opened.Load() != files { // what was read may be of another database
			return nil
		}
		return write(tx)
	})
}
