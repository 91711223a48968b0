// Package usagedb is what the ledger of the limits needs of a usage store: a way to run SQL in its
// database, its sums, and word of what it has committed.
package usagedb

import (
	"context"

	"github.com/tollgate/tollgate/usagestore"
)

// DB is safe for concurrent use.
type DB interface {
	// Run applies the ledger's schema if that is missing, and does the work. It returns the sums
	// of each of the work's queries.
	Run(ctx context.Context, work Work) ([][]usagestore.Group, error)

	// PostgreSQL reports whether the database is one. If not, it is SQLite.
	PostgreSQL() bool
	// Quote returns the literal for a text, which is UTF-8 without NUL.
	Quote(text string) string

	// Barrier returns a function that reports whether every event that the store has been given
	// until now is committed, or lost. Neither does any I/O: Run and Flush look after the spool.
	Barrier() (passed func() bool)
	// Flush writes the events that are queued.
	Flush(ctx context.Context)
}

// Work is a transaction that writes, and after its commit one that reads a snapshot. Either may be
// empty. On PostgreSQL the two take one round trip, and hold no lock while waiting for the network.
// They may be run more than once.
type Work struct {
	Write []Statement
	// Read returns the statements for each attempt, and forgets what an earlier one has found.
	Read func() []Statement
	// Spend has the sums to read from the same snapshot. A query may have Under, Since and Until, and
	// be grouped by the requested model.
	Spend []usagestore.Query
	// Reconnecting, unless it is nil, is called before an attempt on new connections.
	Reconnecting func()
}

// Rejection is the error of a database that could be reached, and has failed to do the work.
type Rejection struct{ Cause error }

func (r Rejection) Error() string { return r.Cause.Error() }

func (r Rejection) Unwrap() error { return r.Cause }

// Statement has no parameters. Each of its rows is scanned into Dest, and then Each is called.
type Statement struct {
	SQL  string
	Dest []any
	Each func()
}
