package rollup

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
)

// fold is one step of the upkeep: it reads a snapshot, and then writes what follows from it,
// unless somebody else has changed the rollups in between.
type fold struct {
	dialect *database.Dialect
	size    int // about how many rows it reads

	before  *State // nil if it did not get to read
	after   State
	changes []string // the ids of those that it has read
	batch   *batch

	// readsChanges says where a failure arose, and written that the fold got to its commit.
	readsChanges, written bool
	// more means that there is work for another fold at once.
	more bool
}

// read reports whether there is anything to write.
func (f *fold) read(ctx context.Context, tx database.Session) (needed bool, err error) {
	if f.before, err = readState(ctx, tx, f.dialect); err != nil || !f.before.maintainable() {
		return false, err
	}
	f.after, f.batch = *f.before, newBatch(Live)
	if f.before.stale {
		f.more = true
		return true, nil
	}

	if err := f.readChanges(ctx, tx); err != nil {
		return false, err
	}
	switch {
	case len(f.changes) == f.size: // the rest may be of the events that would be read next
		f.more = true
	case !f.before.CoversAllTimes():
		err = f.readOlder(ctx, tx)
	case !f.before.CoversAllIDs():
		err = f.readNewer(ctx, tx)
	}
	moved := f.after.Since != f.before.Since || f.after.LastID != f.before.LastID || f.after.watchedID != f.before.watchedID
	return moved || len(f.changes) > 0, err
}

func (s *State) maintainable() bool {
	return s.Setup.Has(database.Installed | database.Watched | database.ReadsRollups | database.WritesRollups)
}

// readChanges takes them in order, so that no row's sums pass through zero while it has events.
func (f *fold) readChanges(ctx context.Context, tx database.Session) error {
	changes := relation.Changes(f.dialect)
	query := fmt.Sprintf("SELECT %s FROM %s ORDER BY change_id LIMIT %d", changes.Columns(shape, "change_id"), changes.Table, f.size)
	var row relation.Row
	f.readsChanges = true
	err := tx.Query(ctx, query, nil, shape.Dest(&row), func() {
		f.changes = append(f.changes, strconv.FormatInt(row.Tag, 10))
		if f.before.covers(&row) {
			f.batch.add(&row)
		}
	})
	f.readsChanges = err != nil
	return err
}

// readOlder covers the quarter hours before those that are covered.
func (f *fold) readOlder(ctx context.Context, tx database.Session) error {
	d := f.dialect
	uncovered := d.Until("created_at", time.Unix(f.before.Since, 0))
	f.after.Since = allTimes
	query := fmt.Sprintf("SELECT %s FROM (SELECT created_at FROM usage_events WHERE %s AND %s ORDER BY created_at DESC LIMIT 1 OFFSET %d) AS last",
		d.Quarter, uncovered, d.Dated, f.size)
	if err := tx.Query(ctx, query, nil, []any{&f.after.Since}, func() {}); err != nil {
		return err
	}

	f.more = true
	if f.after.CoversAllTimes() {
		undated := d.Since("created_at", time.Unix(noTimes, 0)) + " OR created_at IS NULL"
		return f.readEvents(ctx, tx, "("+uncovered+" OR "+undated+")")
	}
	return f.readEvents(ctx, tx, d.Since("created_at", time.Unix(f.after.Since, 0)), uncovered)
}

// readNewer covers further ids. It stays among those that an earlier fold has had the insert
// trigger watch, or a row could be put among them unnoticed before this one writes.
func (f *fold) readNewer(ctx context.Context, tx database.Session) error {
	s := f.before
	f.after.watchedID, f.after.LastID = max(s.watchedID, s.NewestID), s.watchedID
	if s.LastID >= s.watchedID {
		f.more = s.NewestID-s.LastID > int64(f.size)
		return nil
	}
	query := fmt.Sprintf("SELECT id FROM usage_events WHERE id > %d AND id <= %d ORDER BY id LIMIT 1 OFFSET %d", s.LastID, s.watchedID, f.size)
	if err := tx.Query(ctx, query, nil, []any{&f.after.LastID}, func() { f.more = true }); err != nil {
		return err
	}
	return f.readEvents(ctx, tx, fmt.Sprintf("id > %d AND id <= %d", s.LastID, f.after.LastID))
}

func (f *fold) readEvents(ctx context.Context, tx database.Session, where ...string) error {
	events := relation.Events(f.dialect)
	query := events.Select(relation.Sum{Shape: shape, At: events.Quarter(), By: shape.Names, Where: where})
	var row relation.Row
	return tx.Query(ctx, query, nil, shape.Dest(&row), func() { f.batch.add(&row) })
}

func (f *fold) write(ctx context.Context, tx database.Session) error {
	claim := fmt.Sprintf("UPDATE usage_rollup_state SET version = version + 1, since = %d, last_id = %d, watched_id = %d WHERE version = %d RETURNING version",
		f.after.Since, f.after.LastID, f.after.watchedID, f.before.version)
	if err := tx.Query(ctx, claim, nil, []any{new(int64)}, func() { f.written = true }); err != nil || !f.written {
		return err
	}
	if f.before.stale {
		return f.clear(ctx, tx)
	}
	if len(f.changes) > 0 {
		if err := tx.Exec(ctx, "DELETE FROM usage_changes WHERE change_id IN ("+strings.Join(f.changes, ",")+")"); err != nil {
			return err
		}
	}
	return f.batch.write(ctx, tx)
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
		UPDATE usage_rollup_state SET stale = 0, since = %d, last_id = %d, watched_id = %[4]d WHERE NOT EXISTS (SELECT 1 FROM usage_rollups)`,
		key, f.size, since, lastID))
}
