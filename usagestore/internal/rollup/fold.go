package rollup

import (
	"context"
	"fmt"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
)

// fold is one step of the upkeep: it reads a snapshot, and then writes what follows from it,
// unless somebody else has changed the rollups in between.
type fold struct {
	dialect *database.Dialect
	// size is about how many rows it may write, and chunk how many events it may read in a build.
	size, chunk int
	open        *openChunk // what the last fold has left, and then what this one leaves

	before     *State // nil if it did not get to read
	after      State
	changes    int // the events in those that it has read
	lastChange int64
	batch      *batch
	rows       []*row // to be written

	// readsChanges says where a failure arose, and written that the fold got to its commit.
	readsChanges, written bool
	// bulk means that it has read a chunk, and more that there is work for another fold at once.
	bulk, more bool
}

// maintainable is what a fold needs.
const maintainable = database.Installed | database.Watched | database.ReadsRollups | database.WritesRollups

// read reports whether there is anything to write.
func (f *fold) read(ctx context.Context, tx database.Session) (needed bool, err error) {
	setup, err := readSetup(ctx, tx, f.dialect)
	if f.before = (&State{Setup: setup}); err != nil || !setup.Has(maintainable) {
		return false, err
	}
	if err := f.before.readRow(ctx, tx, f.dialect); err != nil {
		return false, err
	}
	f.after, f.batch = *f.before, newBatch(Live)
	switch {
	case f.before.stale:
		f.more = true
		return true, nil
	case f.before.openRows > 0:
		return true, f.readOpenChunk(ctx, tx)
	}

	f.open = nil
	if err := f.readChanges(ctx, tx); err != nil {
		return false, err
	}
	switch {
	case f.changes >= f.size: // the rest may be of the events that would be read next
		f.more = true
	case !f.before.CoversAllTimes():
		err = f.readOlder(ctx, tx)
	case !f.before.CoversAllIDs():
		err = f.readNewer(ctx, tx)
	}
	f.rows = append(f.batch.sorted(), f.rows...)
	return f.more || f.changes > 0 || f.after.LastID != f.before.LastID || f.after.watchedID != f.before.watchedID, err
}

// readChanges takes them in order, so that no row's sums pass through zero while it has events.
func (f *fold) readChanges(ctx context.Context, tx database.Session) error {
	var id int64
	var size int
	query := fmt.Sprintf("SELECT change_id, %s FROM usage_changes ORDER BY change_id LIMIT %d", f.dialect.ChangeSize, f.size)
	err := tx.Query(ctx, query, nil, []any{&id, &size}, func() {
		if f.changes < f.size {
			f.lastChange, f.changes = id, f.changes+size
		}
	})
	if err != nil || f.changes == 0 {
		return err
	}

	changes := relation.Changes(f.dialect)
	query = changes.Select(relation.Sum{
		Shape: shape, At: changes.Quarter(), By: shape.Names, Where: []string{fmt.Sprintf("change_id <= %d AND id <= %d", f.lastChange, f.before.LastID)},
	})
	var row relation.Row
	err = tx.Query(ctx, query, nil, shape.Dest(&row), func() {
		if row.At >= f.before.Since {
			f.batch.add(&row)
		}
	})
	f.readsChanges = err != nil
	return err
}

func (f *fold) write(ctx context.Context, tx database.Session) error {
	s := &f.after
	claim := fmt.Sprintf(`UPDATE usage_rollup_state
		SET version = version + 1, stale = %d, since = %d, last_id = %d, watched_id = %d, open_id = %d, open_rows = %d
		WHERE version = %d RETURNING version`, bit(s.stale), s.Since, s.LastID, s.watchedID, s.openID, s.openRows, s.version)
	if err := tx.Query(ctx, claim, nil, []any{new(int64)}, func() { f.written = true }); err != nil || !f.written {
		return err
	}
	if s.stale {
		return f.clear(ctx, tx)
	}
	if f.changes > 0 {
		// These are the ones that it has read: ids are in order on SQLite, and PostgreSQL is in the same snapshot.
		if err := tx.Exec(ctx, fmt.Sprint("DELETE FROM usage_changes WHERE change_id <= ", f.lastChange)); err != nil {
			return err
		}
	}
	return Live.add(ctx, tx, f.rows)
}

// clear deletes some of the rollups and, after the last, starts them afresh. TRUNCATE would
// show them empty to a query that began earlier.
func (f *fold) clear(ctx context.Context, tx database.Session) error {
	const key = "span, depth, bucket, api_key_id, series"
	since, lastID := int64(noTimes), int64(allIDs)
	if f.dialect.OneWriter {
		since, lastID = allTimes, noIDs
	}
	return tx.Exec(ctx, fmt.Sprintf(`DELETE FROM usage_rollups WHERE (%s) IN (SELECT %[1]s FROM usage_rollups ORDER BY %[1]s LIMIT %d);
		UPDATE usage_rollup_state SET stale = 0, since = %d, last_id = %d, watched_id = %[4]d, open_rows = 0
		WHERE NOT EXISTS (SELECT 1 FROM usage_rollups)`,
		key, 5*f.size, since, lastID))
}
