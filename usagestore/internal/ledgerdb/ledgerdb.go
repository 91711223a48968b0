// Package ledgerdb runs the SQL of the limits' ledger in the usage database.
package ledgerdb

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/internal/usagedb"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/backlog"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/query"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
	"github.com/tollgate/tollgate/usagestore/internal/writer"
)

// Config configures a [DB].
type Config struct {
	Writer database.Writer
	Reader database.Pool
	// Exchange commits and then reads in one round trip. It is nil on SQLite.
	Exchange func(ctx context.Context, write, read []database.Statement) error
	Timeout  time.Duration

	// Migrate allows the ledger's schema to be applied. PrepareEvents does the same for the events.
	Migrate       bool
	PrepareEvents func(context.Context)
	// Observe is told the result of each attempt.
	Observe func(error)

	Events  *writer.Writer
	Backlog backlog.Backlog
	// Life ends when the store is closed.
	Life context.Context
}

// DB implements [usagedb.DB].
type DB struct {
	config  Config
	dialect *database.Dialect
	commits commits

	prepared atomic.Bool
	// state is that of the rollups when it was last read.
	state atomic.Pointer[rollup.State]
}

// New returns a DB that has not connected yet.
func New(config Config) *DB {
	return &DB{config: config, dialect: config.Writer.Dialect(), commits: commits{events: config.Events, backlog: config.Backlog}}
}

// PostgreSQL implements [usagedb.DB].
func (db *DB) PostgreSQL() bool { return !db.dialect.OneWriter }

// Quote implements [usagedb.DB].
func (db *DB) Quote(text string) string { return db.dialect.Quote(text) }

// Barrier implements [usagedb.DB].
func (db *DB) Barrier() func() bool { return db.commits.barrier() }

// Flush implements [usagedb.DB].
func (db *DB) Flush(ctx context.Context) {
	_, _ = db.config.Events.Flush().Wait(ctx) // a loss is for OnLost to hear of
	db.commits.watchBacklog()
}

// Run implements [usagedb.DB].
func (db *DB) Run(ctx context.Context, work usagedb.Work) (groups [][]usagestore.Group, err error) {
	caller, release := await.Within(ctx, db.config.Life)
	defer release()
	db.commits.watchBacklog()

	ctx, cancel := context.WithTimeout(caller, db.config.Timeout)
	defer cancel()
	attempt := func() {
		if err = db.prepare(ctx); err == nil {
			groups, err = db.attempt(ctx, work)
		}
		db.observe(err)
	}
	if err = ctx.Err(); err == nil {
		_ = database.Retry(ctx, db.config.Writer, func() error { // its result is in err
			if err != nil && work.Reconnecting != nil {
				work.Reconnecting()
			}
			if attempt(); err == nil || tooSlow(err) {
				return nil
			}
			return err
		})
	}
	if err != nil && caller.Err() != nil {
		return nil, context.Cause(caller)
	}
	return groups, db.explain(err)
}

// tooSlow reports whether the database itself has given a statement up. A retry would fare no better.
func tooSlow(err error) bool {
	failure := database.Describe(err)
	return failure.TimedOut && failure.Class == database.Transient
}

// attempt takes one round trip on PostgreSQL, unless the rollups are in another state than last time.
func (db *DB) attempt(ctx context.Context, work usagedb.Work) ([][]usagestore.Group, error) {
	exchange := func(read []database.Statement) error { return db.config.Exchange(ctx, work.Write, read) }
	switch state := db.state.Load(); {
	case work.Read == nil:
		return nil, db.write(ctx, work.Write)
	case db.config.Exchange != nil && len(work.Spend) == 0:
		return nil, exchange(work.Read())
	case db.config.Exchange != nil && state != nil:
		if groups, ok, err := db.read(work, state, true, exchange); ok || err != nil {
			return groups, err
		}
		// The write has been committed, and only the sums were planned for an outdated state.
	default:
		if err := db.write(ctx, work.Write); err != nil {
			return nil, err
		}
	}
	return db.readWithState(ctx, work)
}

func (db *DB) write(ctx context.Context, statements []database.Statement) error {
	switch {
	case len(statements) == 0:
		return nil
	case db.config.Exchange != nil:
		return db.config.Exchange(ctx, statements, nil)
	default:
		return db.config.Writer.Transact(ctx, func(tx database.Session) error { return run(ctx, tx, statements) })
	}
}

func (db *DB) readWithState(ctx context.Context, work usagedb.Work) (groups [][]usagestore.Group, err error) {
	// A SQLite file that is opened beside the WAL of the one that it replaced is corrupted.
	if err := db.config.Writer.CheckFiles(ctx); err != nil {
		return nil, err
	}
	err = db.config.Reader.Snapshot(ctx, func(tx database.Session) error {
		send := func(read []database.Statement) error { return run(ctx, tx, read) }
		if len(work.Spend) == 0 {
			return send(work.Read())
		}
		state, err := rollup.ReadState(ctx, tx, db.dialect)
		if err != nil {
			return err
		}
		db.state.Store(state)
		var ok bool
		if groups, ok, err = db.read(work, state, true, send); !ok && err == nil {
			groups, _, err = db.read(work, state, false, send)
		}
		return err
	})
	return groups, err
}

// read gives send the work's queries, with its sums planned for a state of the rollups.
func (db *DB) read(work usagedb.Work, state *rollup.State, mayUseRollups bool, send func([]database.Statement) error) ([][]usagestore.Group, bool, error) {
	spend, err := query.NewSpend(db.dialect, state, work.Spend, mayUseRollups)
	if err != nil {
		db.state.Store(nil) // which says what rights the role has
		return nil, false, &database.Error{Class: database.RowRefused, Text: err.Error()}
	}
	if err := send(append(work.Read(), spend.Statements()...)); err != nil {
		return nil, false, err
	}
	groups, ok := spend.Groups()
	return groups, ok, nil
}

func run(ctx context.Context, tx database.Session, statements []database.Statement) error {
	for _, s := range statements {
		if err := tx.Query(ctx, s.SQL, nil, s.Dest, s.Each); err != nil {
			return err
		}
	}
	return nil
}
