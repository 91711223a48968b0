package dbi

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// postgresClasses maps SQLSTATEs, and their first two characters, to what they
// mean for a write. Any other code is about a row: bad data, a constraint, or
// whatever a trigger raised.
var postgresClasses = map[string]class{
	"08": unreachable, // connection exception, and PgBouncer's own errors
	"28": unreachable, // authorization
	"3D": unreachable, // no such database

	"25":    notNow, // read-only, or an aborted transaction
	"26":    notNow, // a pooler lost a statement
	"40":    notNow, // deadlock, serialization
	"53":    notNow, // disk, memory or connections ran out
	"55006": notNow, // object in use
	"55P03": notNow, // lock timeout
	"57":    notNow, // shutting down
	"58":    notNow, // I/O
	"72":    notNow, // snapshot too old
	"F0":    notNow, // configuration file
	"XX":    notNow, // internal error, corruption

	"57014": cutShort, // statement_timeout

	"0A":    tableRefused, // not supported
	"2200H": tableRefused, // the id sequence ran out
	"3F":    tableRefused, // no such schema
	"42":    tableRefused, // no such table or column, or no right
	"55":    tableRefused, // not in a state to take rows
}

func (p *postgres) classify(err error) (class, string) {
	return classifyPostgres(err), p.source.Describe(err)
}

func classifyPostgres(err error) class {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || len(answer.Code) != 5:
		return unreachable
	case answer.Code == "53300": // too many connections, which says nothing of those that we have
		return notNow
	case answer.SeverityUnlocalized == "FATAL", answer.SeverityUnlocalized == "PANIC":
		return unreachable
	}

	c, known := postgresClasses[answer.Code]
	if !known {
		c, known = postgresClasses[answer.Code[:2]]
	}
	// A row security policy, or a trigger's RAISE, may use the code of a missing right.
	perRow := answer.Routine == "ExecWithCheckOptions" || answer.Routine == "exec_stmt_raise"
	if !known || c == tableRefused && perRow {
		return rowRefused
	}
	return c
}
