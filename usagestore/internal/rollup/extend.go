package rollup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

// This file is how a fold covers more events.
//
// A row for a day, a month or all time is written once for each chunk that has events of it. With
// many keys, small chunks would thus write several rows for each event, all over the table.

const (
	// These count events.
	firstChunk = 1000
	maxChunk   = 200_000
	// maxChunkRows bounds the memory. A client that makes up models makes many rows of few events.
	maxChunkRows = 600_000
)

var errChunkTooLarge = errors.New("the chunk has too many rows")

// readOlder covers the quarter hours before those that are covered.
func (f *fold) readOlder(ctx context.Context, tx database.Session) error {
	d := f.dialect
	uncovered := d.Until("created_at", time.Unix(f.before.Since, 0))
	f.after.Since, f.more = allTimes, true
	query := fmt.Sprintf("SELECT %s FROM (SELECT created_at FROM usage_events WHERE %s AND %s ORDER BY created_at DESC LIMIT 1 OFFSET %d) AS last",
		d.Quarter, uncovered, d.Dated, f.chunk)
	if err := tx.Query(ctx, query, nil, []any{&f.after.Since}, func() {}); err != nil {
		return err
	}
	if f.after.CoversAllTimes() {
		undated := d.Since("created_at", time.Unix(noTimes, 0)) + " OR created_at IS NULL"
		return f.readChunk(ctx, tx, f.batch, "("+uncovered+" OR "+undated+")")
	}
	return f.readChunk(ctx, tx, f.batch, d.Since("created_at", time.Unix(f.after.Since, 0))+" AND "+uncovered)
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
	bulk := behind >= maxChunk/2 || behind > s.watchedID/10
	if bulk {
		size = int(min(behind, int64(f.chunk)))
		if behind-int64(size) < int64(size)/2 { // the rest would be too little for a chunk
			size = int(behind)
		}
	}
	query := fmt.Sprintf("SELECT id FROM usage_events WHERE id > %d AND id <= %d ORDER BY id LIMIT 1 OFFSET %d", s.LastID, s.watchedID, size)
	if err := tx.Query(ctx, query, nil, []any{&f.after.LastID}, func() { f.more = true }); err != nil {
		return err
	}
	if !bulk {
		return f.sum(ctx, tx, relation.Events(f.dialect), idsBetween(s.LastID, f.after.LastID), f.batch.add)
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
		chunk := newBatch(Live)
		if err := f.readChunk(ctx, tx, chunk, ids); err != nil {
			return err
		}
		if s.openRows > 0 {
			// Another process began it, or an earlier life of this one. No change is folded while
			// a chunk is open, so taking the changes back gives the rows that it had then.
			err := f.sum(ctx, tx, relation.Changes(f.dialect), ids, func(row *relation.Row) {
				row.Sums.Negate()
				chunk.add(row)
			})
			if f.badChanges = err != nil; err != nil {
				return err
			}
		}
		f.open = &openChunk{rows: slices.DeleteFunc(chunk.sorted(), func(r *row) bool { return r.sums[report.Requests] == 0 })}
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

// readChunk adds the events that meet a condition to a batch. It fails if a smaller chunk should
// be read instead.
func (f *fold) readChunk(ctx context.Context, tx database.Session, into *batch, condition string) error {
	canShrink := f.chunk > firstChunk && f.before.openRows == 0
	tooLarge := func() bool { return canShrink && len(into.rows) > maxChunkRows }
	err := f.sum(ctx, tx, relation.Events(f.dialect), condition, func(row *relation.Row) {
		if !tooLarge() {
			into.add(row)
		}
	})
	if f.chunkRows = len(into.rows); err == nil && tooLarge() {
		return errChunkTooLarge
	}
	return err
}
