package database

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// Class is what an error means for the events that met it. Every class but RowRefused
// is an outage, which the events can wait out.
type Class int

const (
	// ConnectFailed means that no connection could be made.
	ConnectFailed Class = iota
	// ConnectionLost means that a connection broke, or stopped answering.
	ConnectionLost
	// Transient means that the server answers, but is read-only, locked or out of
	// something.
	Transient
	// Replaced means that the database is no longer the one that was prepared, as when
	// a SQLite file is deleted.
	Replaced
	// TableUnusable means that the table, a column or a right is missing.
	TableUnusable
	// MigrationFailed means that the database refused the schema.
	MigrationFailed
	// RowRefused means that at least one event will never be taken.
	RowRefused
)

// Error is a classified error. It keeps only the text of the original, which may hold a
// password in a field.
type Error struct {
	Class Class
	Text  string
	// TimedOut means that the work took too long, for us or for the server.
	TimedOut bool
	// LockBusy means that the work gave up waiting for a lock.
	LockBusy bool
	// Conflict means that the work was rolled back in favour of another transaction.
	Conflict bool
	// OutcomeUnknown means that the transaction may have committed all the same.
	OutcomeUnknown bool
}

// NewError classifies cause, of which text is a description without secrets. timeout is
// the one that the work had.
func NewError(class Class, cause error, text string, timeout time.Duration) *Error {
	e := &Error{Class: class, Text: text, TimedOut: errors.Is(cause, context.DeadlineExceeded)}
	if e.TimedOut {
		e.Text = fmt.Sprintf("no answer within %v: %s", timeout, text)
	}
	return e
}

func (e *Error) Error() string {
	if e.OutcomeUnknown {
		return usagestore.ErrOutcomeUnknown.Error() + ": " + e.Text
	}
	return e.Text
}

// Is matches the errors that package usagestore exports.
func (e *Error) Is(target error) bool {
	switch target {
	case usagestore.ErrRefused:
		return e.Class == RowRefused
	case usagestore.ErrUnavailable:
		return e.Class != RowRefused
	default:
		return target == usagestore.ErrOutcomeUnknown && e.OutcomeUnknown
	}
}

// Retryable reports whether a second attempt, on a new connection, may succeed.
func (e Error) Retryable() bool {
	return e.Class == ConnectionLost || e.Class == Transient || e.Class == Replaced
}

// Permanent reports whether the database has turned a statement down for good.
func (e Error) Permanent() bool { return e.Class == TableUnusable || e.Class == RowRefused }

// Describe returns a copy of err, which must not be nil, as an Error. One that no
// backend has classified counts as a lost connection.
func Describe(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return *e
	}
	return Error{Class: ConnectionLost, Text: err.Error()}
}

// Retry calls attempt, and then once more on new connections if that may help.
func Retry(ctx context.Context, pool Pool, attempt func() error) error {
	err := attempt()
	e, classified := errors.AsType[*Error](err)
	if !classified || !e.Retryable() || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	pool.Disconnect() // its other connections are as stale, or go to the same demoted server
	if ctx.Err() != nil {
		return err
	}
	return attempt()
}
