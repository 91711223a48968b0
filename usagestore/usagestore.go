// Package usagestore defines usage events, and the stores that keep them.
//
// An [Event] is the record of one request, and a [Reader] adds events up and lists
// them. Package meter makes the events. Package dbi stores them in SQLite or
// PostgreSQL, and package jsonlog in plain files.
// Package usagetest has a store for unit tests, and a test suite for stores.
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

// Tracker is a store that looks after a request from its start, so that neither an
// outage nor the death of the process makes the request free. The meter uses it when
// its store is one, as a dbi.Store is.
type Tracker interface {
	// Track announces a request. It fails if the store has no room for another
	// event, and then the request must not be served.
	//
	// Store the request's event with the context that Track returns: the store then
	// keeps the event through an outage, where it would otherwise fail. Call done
	// afterwards. Until then the store may call estimate, from any goroutine, for
	// the event to record should the process die now.
	Track(ctx context.Context, estimate func() Event) (tracked context.Context, done func(), err error)
}

// The errors of a store, for [errors.Is].
var (
	// ErrUnavailable is an outage: the database is unreachable, too slow, locked or
	// read-only, or lacks the table or a right. The same call may succeed later.
	ErrUnavailable = errors.New("usage database unavailable")
	// ErrRefused means that the database will not take this event, because of a
	// constraint, a trigger or a row policy.
	ErrRefused = errors.New("usage event refused")
	// ErrQueueFull means that the store holds as many events in memory as it may.
	ErrQueueFull = errors.New("usage queue full")
	// ErrOutcomeUnknown means that the database went away during a commit, and there
	// is no spool to settle the matter later. The event's row may or may not exist.
	ErrOutcomeUnknown = errors.New("the outcome of the write is unknown")
	// ErrClosed means that the store has been closed.
	ErrClosed = errors.New("usage store closed")
)

// Result says what became of a stored event. With neither flag set, it is committed.
type Result struct {
	// ID is the row's id, on SQLite, when the event was written at once.
	ID int64
	// RequestID is the event's, or the one that it was given. It is set with an
	// error too.
	RequestID string
	// Queued means that the event will be written by the next flush or, if its
	// request is tracked and there is an outage, when that ends.
	Queued bool
	// Spooled means that the event is on disk, and will be written when the
	// database takes it.
	Spooled bool
}

// FlushResult counts the events of a flush by what became of them.
type FlushResult struct {
	Written, Spooled, Lost int
	// Held counts the events of tracked requests that wait in memory for the end of
	// an outage.
	Held int
}
