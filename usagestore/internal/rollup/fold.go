package rollup

import (
	"context"
	"errors"
	"fmt"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

// fold is one step of the upkeep: it reads a snapshot, and then writes what follows from it,
// unless somebody else has changed the rollups in between.
type fold struct {
	dialect *database.Dialect
	// size is about how many rows it may write, and chunk how many events it may read in a build.
	size, chunk int
	open        *openChunk // what the last fold has left, and then what this one leaves

	before, after State
	// changes counts the changed events that it has taken, up to the change lastChange.
	changes    int
	lastChange int64
	batch      *batch
	rows       []*row // to be written

	outcome outcome
	// more means that there is work for another fold at once.
	more bool
	// badChanges means that the changes could not be added up.
	badChanges bool
	chunkRows  int   // of the chunk that it has read, if any
	undatedID  int64 // of an event whose time does not sort, if it has met one
}

// maintainable is what a fold needs.
const maintainable = database.Installed | database.Watched | database.ReadsRollups | database.WritesRollups

// read reports whether there is anything to write.
func (f *fold) read(ctx context.Context, tx database.Session) (needed bool, err error) {
	state, err := readIfInstalled(ctx, tx, f.dialect)
	f.before, f.after, f.batch, f.outcome = *state, *state, newBatch(Live), idle
	switch {
	case err != nil || !state.Setup.Has(maintainable):
		f.outcome = notSetUp
		return false, err
	case state.stale:
		f.more = true
		return true, nil
	case state.openRows > 0:
		return true, f.readOpenChunk(ctx, tx)
	}

	f.open = nil
	if err := f.readChanges(ctx, tx); err != nil {
		return false, err
	}
	switch {
	case f.changes >= f.size:
		// Covering more must wait: a change that is left over would count again, for an event
		// that has been read with the change in it.
		f.more = true
	case !state.CoversAllTimes():
		err = f.readOlder(ctx, tx)
	case !state.CoversAllIDs():
		err = f.readNewer(ctx, tx)
	}
	if errors.Is(err, errChunkTooLarge) {
		f.outcome = again
		return false, nil
	}
	f.rows = append(f.batch.sorted(), f.rows...)
	return f.more || f.changes > 0 || f.after.LastID != state.LastID || f.after.watchedID != state.watchedID, err
}

// readChanges takes the oldest ones.
func (f *fold) readChanges(ctx context.Context, tx database.Session) error {
	var id int64
	var size int
	query := fmt.Sprintf("SELECT change_id, %s FROM usage_changes ORDER BY change_id LIMIT %d", f.dialect.ChangeSize, f.size)
	coversNothing := f.before.Since == noTimes
	err := tx.Query(ctx, query, nil, []any{&id, &size}, func() {
		switch {
		case coversNothing: // then they are only deleted, which costs the same whatever their size
			f.lastChange, f.changes = id, f.changes+1
		case f.changes < f.size:
			f.lastChange, f.changes = id, f.changes+size
		}
	})
	if err != nil || f.changes == 0 || coversNothing {
		return err
	}

	covered := fmt.Sprintf("change_id <= %d AND id <= %d", f.lastChange, f.before.LastID)
	err = f.sum(ctx, tx, relation.Changes(f.dialect), covered, func(row *relation.Row) {
		if row.At >= f.before.Since {
			f.batch.add(row)
		}
	})
	f.badChanges = err != nil
	return err
}

// sum gives take the sums of each quarter hour among the events or the changes that meet a condition.
func (f *fold) sum(ctx context.Context, tx database.Session, from relation.Relation, condition string, take func(*relation.Row)) error {
	query := from.Select(relation.Sum{Shape: shape, At: from.Quarter(), By: shape.Names, Where: []string{condition}})
	var row relation.Row
	return tx.Query(ctx, query, nil, shape.Dest(&row), func() {
		if row.At == relation.Undated && row.Sums[report.Requests] > 0 {
			f.undatedID = row.LastID
		}
		take(&row)
	})
}

func (f *fold) write(ctx context.Context, tx database.Session) error {
	s := &f.after
	claim := fmt.Sprintf(`UPDATE usage_rollup_state
		SET version = version + 1, stale = %d, since = %d, last_id = %d, watched_id = %d, open_id = %d, open_rows = %d
		WHERE version = %d RETURNING version`, bit(s.stale), s.Since, s.LastID, s.watchedID, s.openID, s.openRows, s.version)
	if err := tx.Query(ctx, claim, nil, []any{new(int64)}, func() { f.outcome = committed }); err != nil || f.outcome != committed {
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
