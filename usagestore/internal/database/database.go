// Package database is what the usage store needs of a backend. A backend runs SQL and
// classifies its errors. Queueing, retrying, backing off and spooling are written once,
// above it.
package database

import (
	"context"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// Writer is the connections that write and migrate. Its methods fail with an [*Error].
type Writer interface {
	Pool
	// CheckFiles fails with [Replaced] if the database is a file that has been deleted,
	// renamed or replaced. By then it is safe to open whatever has its name now.
	CheckFiles(ctx context.Context) error
	// Insert commits records in one transaction, and returns how many rows it added.
	// Unless rule is NoRepeats, it first waits out any commit that is under way, in any
	// process, and skips the records that the table has.
	Insert(ctx context.Context, columns record.Columns, records []*record.Record, rule record.Rule) (int, error)
	// Alter runs fn in a transaction, one process at a time. It fails rather than keep
	// writers waiting behind a lock that it cannot get.
	Alter(ctx context.Context, fn func(Session) error) error
	// BuildIndex adds an index to a table that is in use, without blocking its writers.
	// A backend that cannot do that returns [errors.ErrUnsupported].
	BuildIndex(ctx context.Context, index Index) error
}

// Pool is a set of connections. Those of a reader offer nothing more.
type Pool interface {
	// Snapshot runs fn on one state of the database, without holding up any write.
	Snapshot(ctx context.Context, fn func(Session) error) error
	Dialect() *Dialect
	// Disconnect drops the connections. The next use makes new ones.
	Disconnect()
	Close() error
}

// Session is a transaction.
type Session interface {
	Exec(ctx context.Context, statement string) error
	// Query scans each row into dest, and then calls each.
	Query(ctx context.Context, statement string, args, dest []any, each func()) error
}

// Index is an index on usage_events.
type Index struct {
	Name   string
	Unique bool
	// Definition is what follows the table's name in CREATE INDEX.
	Definition string
}

// Create returns the statement that creates the index under the given quoted name and
// on the given table. how is "INDEX" or "INDEX CONCURRENTLY".
func (i Index) Create(how, name, table string) string {
	if i.Unique {
		how = "UNIQUE " + how
	}
	return "CREATE " + how + " IF NOT EXISTS " + name + " ON " + table + " " + i.Definition
}

// Dialect is the SQL that differs between the backends.
type Dialect struct {
	// Schema is the shipped script.
	Schema string
	// ListRelations gives the name of each table and index, and whether it is usable:
	// an interrupted build leaves an index that is not.
	ListRelations string
	// ListColumns gives the name of each column of usage_events, and whether this role's
	// inserts can fill it. That takes the right to insert into it or, for id, to use its
	// sequence. An optional column must also be of a text type.
	ListColumns string
	// ColumnTypes are indexed by column.Kind.
	ColumnTypes [6]string
	// CreatedAtText is created_at as text that instant.Parse reads.
	CreatedAtText string
	// KeyAndModel groups by those two columns in the way that is fastest.
	KeyAndModel string
	// Since and Until return the conditions for the bounds of a time range, with a
	// question mark for each of their arguments.
	Since, Until func(time.Time) (condition string, args []string)
}

// Milliseconds returns d as a server's timeout, for which zero would mean none.
func Milliseconds(d time.Duration) int64 { return min(max(d.Milliseconds(), 1), 1<<31-1) }
