package rollup

import (
	"context"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
)

// This file is how a fold covers more events.
//
// A row for a day, a month or all time is written once for each chunk that has events of it. With
// many keys, small chunks would thus write several rows for each event, all over the table.

// The events of a chunk. Its rows must fit into memory.
const (
	firstChunk = 1000
	maxChunk   = 200_000
)

// readOlder covers the quarter hours before those that are covered.
func (f *fold) readOlder(ctx context.Context, tx database.Session) error {
	d := f.dialect
	uncovered := d.Until("created_at", time.Unix(f.before.Since, 0))
	f.after.Since, f.more, f.bulk = allTimes, true, true
	query := fmt.Sprintf("SELECT %s FROM (SELECT created_at FROM usage_events WHERE %s AND %s ORDER BY created_at DESC LIMIT 1 OFFSET %d) AS last",
		d.Quarter, uncovered, d.Dated, f.chunk)
	if err := tx.Query(ctx, query, nil, []any{&f.after.Since}, func() {}); err != nil {
		return err
	}
	if f.after.CoversAllTimes() {
		undated := d.Since("created_at", time.Unix(noTimes, 0)) + " OR created_at IS NULL"
		return f.readEvents(ctx, tx, f.batch, "("+uncovered+" OR "+undated+")")
	}
	return f.readEvents(ctx, tx, f.batch, d.Since("created_at", time.Unix(f.after.Since, 0)), uncovered)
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

	// An open chunk makes queries scan, which matters little if they must read that much anyway.
	size, behind := f.size, s.watchedID-max(s.LastID, 0)
	if f.bulk = behind >= maxChunk/2 || behind > s.watchedID/10; f.bulk {
		size = int(min(behind, int64(f.chunk)))
		if behind-int64(size) < int64(size)/2 { // the rest would be too little for a chunk
			size = int(behind)
		}
	}
	query := fmt.Sprintf("SELECT id FROM usage_events WHERE id > %d AND id <= %d ORDER BY id LIMIT 1 OFFSET %d", s.LastID, s.watchedID, size)
	if err := tx.Query(ctx, query, nil, []any{&f.after.LastID}, func() { f.more = true }); err != nil {
		return err
	}
	if !f.bulk {
		return f.readEvents(ctx, tx, f.batch, idsBetween(s.LastID, f.after.LastID))
	}
	f.after.openID, f.after.LastID = f.after.LastID, s.LastID
	return f.readOpenChunk(ctx, tx)
}

// openChunk is the rows of a chunk that is written in several transactions, because one would
// hold up SQLite's writers for too long. The state says how many of them the table has.
type openChunk struct {
	rows []*row
	// version is that of the state after this process has last written some of them.
	version int64
}

// readOpenChunk takes the next rows of the chunk that is open, or is about to be.
func (f *fold) readOpenChunk(ctx context.Context, tx database.Session) error {
	s, ids := &f.after, idsBetween(f.after.LastID, f.after.openID)
	f.more = true
	if f.open == nil || f.open.version != s.version {
		if s.openRows > 0 {
			// The same events give the same rows. No change is folded while a chunk is open.
			err := tx.Query(ctx, "SELECT 1 FROM usage_changes WHERE "+ids+" LIMIT 1", nil, []any{new(int)}, func() { s.stale = true })
			if err != nil || s.stale {
				return err
			}
		}
		chunk := newBatch(Live)
		if err := f.readEvents(ctx, tx, chunk, ids); err != nil {
			return err
		}
		f.open = &openChunk{rows: chunk.sorted()}
	}

	rest := f.open.rows[min(int(s.openRows), len(f.open.rows)):]
	f.rows, f.open.version = rest[:min(f.size, len(rest))], s.version+1
	s.openRows += int64(len(f.rows))
	if len(f.rows) == len(rest) {
		s.LastID, s.openID, s.openRows, f.open = s.openID, 0, 0, nil
	}
	return nil
}

func idsBetween(after, last int64) string { return fmt.Sprintf("id > %d AND id <= %d", after, last) }

func (f *fold) readEvents(ctx context.Context, tx database.Session, into *batch, where ...string) error {
	events := relation.Events(f.dialect)
	query := events.Select(relation.Sum{Shape: shape, At: events.Quarter(), By: shape.Names, Where: where})
	var row relation.Row
	return tx.Query(ctx, query, nil, shape.Dest(&row), func() { into.add(&row) })
}
