// Package usagestore defines usage events, and the stores that keep them.
//
// An [Event] is the record of one request, and a [Report] adds events up. Package
// meter makes the events, and package dbi stores them in SQLite or PostgreSQL.
package usagestore

import (
	"context"
	"errors"
)

// UsageStore keeps usage events. Implementations are safe for concurrent use.
type UsageStore interface {
	// Prepare connects and brings the schema up to date. The first use of a store
	// does so if nobody has.
	Prepare(ctx context.Context) error

	// Store records one event. Cancelling ctx does not drop it: the request that
	// it describes has been served.
	Store(ctx context.Context, event Event) (Result, error)

	// Flush writes the events that are queued. It fails if any was lost.
	Flush(ctx context.Context) (FlushResult, error)

	// Report flushes, and then adds up the events that filter selects.
	Report(ctx context.Context, filter Filter) (Report, error)

	// Close flushes and frees the store's resources. It can be repeated.
	Close(ctx context.Context) error
}

// ErrOutcomeUnknown means that the database went away during a commit, and there
// is no spool to settle the matter later. The event's row may or may not exist.
var ErrOutcomeUnknown = errors.New("the outcome of the write is unknown")

// Result says what became of a stored event. With neither flag set, it is committed.
type Result struct {
	// ID is the row's id, on SQLite, when the event was written at once.
	ID int64
	// RequestID is the event's, or the one that it was given. It is set with an
	// error too.
	RequestID string
	// Queued means that the event will be written by the next flush.
	Queued bool
	// Spooled means that the event is on disk, and will be written when the
	// database takes it.
	Spooled bool
}

// FlushResult counts the events of a flush by what became of them.
type FlushResult struct {
	Written, Spooled, Lost int
}
