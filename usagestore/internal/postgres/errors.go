package postgres

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

const (
	queryCancelled        = "57014" // by statement_timeout, as a rule
	lockNotAvailable      = "55P03"
	insufficientPrivilege = "42501"
	tooManyConnections    = "53300"
	serializationFailure  = "40001"
	deadlockDetected      = "40P01"
)

// classes maps SQLSTATEs, and their first two characters, to what they mean for a
// write. Any other code is about a row: bad data, a constraint, or whatever a trigger
// raised.
var classes = map[string]database.Class{
	"08": database.ConnectionLost, // connection exception, and PgBouncer's own errors
	"28": database.ConnectionLost, // authorization
	"3D": database.ConnectionLost, // no such database

	"25":    database.Transient, // read-only, or an aborted transaction
	"26":    database.Transient, // a pooler lost a statement
	"40":    database.Transient, // deadlock, serialization
	"53":    database.Transient, // disk, memory or connections ran out
	"55006": database.Transient, // object in use
	"55P03": database.Transient, // lock timeout
	"57":    database.Transient, // cancelled, or shutting down
	"58":    database.Transient, // I/O
	"72":    database.Transient, // snapshot too old
	"F0":    database.Transient, // configuration file
	"XX":    database.Transient, // internal error, corruption

	"0A":    database.TableUnusable, // not supported
	"2200H": database.TableUnusable, // the id sequence ran out
	"3F":    database.TableUnusable, // no such schema
	"42":    database.TableUnusable, // no such table or column, or no right
	"55":    database.TableUnusable, // not in a state to take rows
}

// commitError is a failure after which the transaction may have committed.
type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// classify turns an error of the driver, or nil, into a [*database.Error].
func (p *Pool) classify(err error) error {
	if _, classified := errors.AsType[*database.Error](err); classified || err == nil {
		return err
	}
	answer, _ := errors.AsType[*pgconn.PgError](err)
	_, inCommit := errors.AsType[commitError](err)

	e := database.NewError(classOf(answer), err, p.config.Source.Describe(err), p.config.Timeout)
	e.TimedOut = e.TimedOut || answer != nil && answer.Code == queryCancelled
	e.LockBusy = answer != nil && answer.Code == lockNotAvailable
	e.Conflict = answer != nil && (answer.Code == serializationFailure || answer.Code == deadlockDetected)
	e.OutcomeUnknown = inCommit && e.Retryable()
	return e
}

// classOf classifies the server's answer, which is nil if none came.
func classOf(answer *pgconn.PgError) database.Class {
	switch {
	case answer == nil || len(answer.Code) != 5:
		return database.ConnectionLost
	case answer.Code == tooManyConnections:
		// The server calls this FATAL, but it refuses only a new connection: the open ones work.
		return database.Transient
	case answer.SeverityUnlocalized == "FATAL", answer.SeverityUnlocalized == "PANIC":
		return database.ConnectionLost
	}

	class, known := classes[answer.Code]
	if !known {
		class, known = classes[answer.Code[:2]]
	}
	// A row security policy, or a trigger's RAISE, may use the code of a missing right.
	perRow := answer.Routine == "ExecWithCheckOptions" || answer.Routine == "exec_stmt_raise"
	if !known || class == database.TableUnusable && perRow {
		return database.RowRefused
	}
	return class
}
