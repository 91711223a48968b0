// Package database is what the usage store needs of a backend. A backend runs SQL and
// classifies its errors. Queueing, retrying, backing off and spooling are written once,
// above it.
package database

import (
	"context"
	"time"

	"github.com/tollgate/tollgate/internal/usagedb"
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
	// process, and skips the records that the table has, and those that screen drops.
	Insert(ctx context.Context, columns record.Columns, records []*record.Record, rule record.Rule, screen Screen) (int, error)
	// Transact runs fn in a transaction that may write.
	Transact(ctx context.Context, fn func(Session) error) error
	// Derive runs read on a snapshot, without holding up any write, and then, if that says it is
	// needed, write in a transaction on the same database: with more than one writer, in the same
	// snapshot. It may skip either if another process
	// is at the same work.
	Derive(ctx context.Context, read func(Session) (needed bool, err error), write func(Session) error) error
	// Alter runs fn in a transaction, one process at a time. It fails rather than keep
	// writers waiting behind a lock that it cannot get.
	Alter(ctx context.Context, fn func(Session) error) error
	// BuildIndex adds an index to a table that is in use, without blocking its writers.
	// A backend that cannot do that returns [errors.ErrUnsupported].
	BuildIndex(ctx context.Context, index Index) error
}

// Screen returns those of the records that are to be inserted, in the transaction whose search
// has not found them.
type Screen func(ctx context.Context, tx Session, missing []*record.Record) ([]*record.Record, error)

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
	// InsertArrays inserts the rows whose columns are arrays, which are not empty. insert and
	// onConflict are what precedes and follows the values.
	InsertArrays(ctx context.Context, insert string, arrays []Array, onConflict string) error
}

// Statement is a query without parameters, and what to do with its rows.
type Statement = usagedb.Statement

// Array is the values of one column, in one of its two fields.
type Array struct {
	Numbers []int64
	Texts   []string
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

// Milliseconds returns d as a server's timeout, for which zero would mean none.
func Milliseconds(d time.Duration) int64 { return min(max(d.Milliseconds(), 1), 1<<31-1) }
