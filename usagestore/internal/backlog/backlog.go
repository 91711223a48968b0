// Package backlog is where events wait for the database: in a [Spool] on disk or, without
// one, in [Memory].
package backlog

import (
	"errors"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Backlog takes the records that a write has failed to commit.
type Backlog interface {
	// Prepare checks that the backlog can be used.
	Prepare() error
	// Durable reports whether journals, and the records that it keeps, outlive the process.
	Durable() bool

	// Track announces a request, as [usagestore.Tracker] describes.
	Track(estimate func() usagestore.Event) (Request, error)
	// NewJournal returns the journal for a batch of queued records. It does no I/O.
	NewJournal() Journal
	// Settle gives a final state to each record of a batch that is not written, and ends
	// the batch's journal, which is nil if it has none.
	Settle(records []*record.Record, journal Journal)

	// Sources returns what there is to replay, in the order to replay it.
	Sources() []Source
	// Watch returns a function that reports whether the records which this store has put in the
	// backlog until now have all left it. Both may do I/O.
	Watch() (gone func() bool)
	// Size measures the backlog.
	Size() Size
	// Close returns the records that are lost for being in memory. Later ones go to disk
	// or are lost.
	Close() []*record.Record
}

// Size is how much a backlog has.
type Size struct {
	Held  int // records in memory
	Files int
	Bytes int64
}

// Request is a request under way.
type Request interface {
	// Finish must be called with its record before that is written anywhere.
	Finish(r *record.Record)
	// Done is called once the record is in safe hands, or if there is none.
	Done()
}

// Journal is a copy on disk of queued records. Add is safe for concurrent use.
type Journal interface {
	Add(r *record.Record) error
	// Load reads the records back.
	Load() ([]*record.Record, error)
	// Release leaves the records for a replay, and reports whether there are any on disk.
	Release() bool
	// Discard deletes the copy.
	Discard()
}

// Source gives records to replay. It serves one goroutine at a time.
type Source interface {
	// Next returns a batch from up to limit entries, or an empty one if none are left. They
	// come again unless they are consumed.
	Next(limit int) (Batch, error)
	// Consume ends the last batch, each of whose records is written or lost.
	Consume() error
	// More reports whether Next may return anything.
	More() (bool, error)
	// Skipped returns why entries are being passed over, or nil.
	Skipped() error
	// Release leaves what was not consumed to other processes.
	Release() error
}

// Batch is the records of one transaction of a replay.
type Batch struct {
	Records []*record.Record
	Rule    record.Rule
	// Entries counts what the batch was made from: the records, their repeats, and the
	// Unreadable lines.
	Entries, Unreadable int
}

// unwritten divides the records that are not written into those that can wait for the
// database and those that it has refused.
func unwritten(records []*record.Record) (postponed, refused []*record.Record) {
	for _, r := range records {
		switch {
		case r.State == record.Written:
		case errors.Is(r.Err, usagestore.ErrRefused):
			refused = append(refused, r)
		default:
			postponed = append(postponed, r)
		}
	}
	return postponed, refused
}
