package dbi

import (
	"context"
	"errors"
	"fmt"

	"github.com/tollgate/tollgate/usagestore"
)

// backend runs SQL and classifies its errors. Queueing, retrying, backing off and
// spooling are written once, above it.
type backend interface {
	// ping connects, if need be.
	ping(ctx context.Context) error
	// insert commits records in one transaction, and returns how many rows it
	// added. If idempotent, it first waits out any commit that is under way, in
	// any process, and skips the records whose [repeatKey] the table has.
	insert(ctx context.Context, records []*record, idempotent bool) (int, error)
	// read runs fn on one snapshot, without holding up any write.
	read(ctx context.Context, fn func(session) error) error
	// alter runs fn in a transaction, one process at a time.
	alter(ctx context.Context, fn func(session) error) error

	dialect() *dialect
	// classify returns the class of an error of this backend, and a text for it
	// that holds no secret.
	classify(err error) (class, string)

	// disconnect drops the connections. The next use makes new ones.
	disconnect()
	close() error
}

// session is a transaction.
type session interface {
	exec(ctx context.Context, statement string) error
	// query scans each row into dest, and then calls each.
	query(ctx context.Context, statement string, args, dest []any, each func()) error
}

// dialect is the SQL that differs between the backends.
type dialect struct {
	schema string
	// listRelations lists tables and indexes, and listColumns those of usage_events.
	listRelations, listColumns string
	// columnTypes are indexed by column.Kind.
	columnTypes [6]string
	// createdAtText is created_at as text that instant.Parse reads.
	createdAtText string
	// keyAndModel groups by those two columns in the way that is fastest.
	keyAndModel string
	// timeRange adds the conditions for the Since and Until of a filter.
	timeRange func(*conditions, usagestore.Filter)
}

// class is what an error means for the events that met it.
type class int

const (
	// unreachable: no connection could be made, or it was lost or too slow.
	unreachable class = iota
	// notNow: the server answers, but is read-only, locked or out of something.
	notNow
	// cutShort: the server has ended a statement that took too long for it.
	cutShort
	// rowRefused: at least one event will never be taken.
	rowRefused
	// tableRefused: no event is taken, because the table or a right is missing.
	tableRefused
)

// Backends wrap an error in these to say when it happened.
type (
	// connectError is a failure to connect, which is not worth a second attempt.
	connectError struct{ error }
	// commitError is a failure after which the transaction may have committed.
	commitError struct{ error }
)

func (e connectError) Unwrap() error { return e.error }
func (e commitError) Unwrap() error  { return e.error }

// failure is a classified error. It keeps only the text of the original, which
// may hold a password in a field.
type failure struct {
	class class
	text  string
	// final means that a reconnect would not help.
	final bool
	// slow means that the time ran out.
	slow bool
	// unknown means that the rows may exist all the same.
	unknown bool
}

func (f *failure) transient() bool { return f.class <= cutShort }

// err returns the failure as callers see it. f may be nil.
func (f *failure) err() error {
	switch {
	case f == nil:
		return nil
	case f.unknown:
		return fmt.Errorf("%w: %s", usagestore.ErrOutcomeUnknown, f.text)
	default:
		return errors.New(f.text)
	}
}

// classify turns an error of the backend, or nil, into a failure.
func (s *Store) classify(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{}
	f.class, f.text = s.db.classify(err)
	if _, f.final = errors.AsType[connectError](err); f.final && !f.transient() {
		f.class = unreachable
	}
	_, inCommit := errors.AsType[commitError](err)
	f.unknown = inCommit && f.transient()
	if f.slow = f.class == cutShort; errors.Is(err, context.DeadlineExceeded) {
		f.slow = true
		f.text = fmt.Sprintf("no answer within %v: %s", s.config.WriteTimeout, f.text)
	}
	return f
}
