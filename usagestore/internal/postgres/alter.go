package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// lockTimeout is the longest that DDL waits for its lock. Every write waits behind it
// meanwhile.
const lockTimeout = 100 * time.Millisecond

// Alter implements [database.Writer].
func (w *Writer) Alter(ctx context.Context, fn func(database.Session) error) error {
	return w.withConnection(ctx, func(conn *pgx.Conn) error { return w.alter(ctx, session{conn}, fn) })
}

func (w *Writer) alter(ctx context.Context, tx session, fn func(database.Session) error) error {
	if err := w.execQuickly(ctx, tx.conn.PgConn(), w.begin); err != nil {
		return err
	}
	lock := fmt.Sprintf("SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout = %d", migrationLock, lockTimeout.Milliseconds())
	if err := tx.Exec(ctx, lock); err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		return err
	}
	return w.execQuickly(ctx, tx.conn.PgConn(), "COMMIT")
}

// BuildIndex implements [database.Writer].
//
// Two concurrent builds on one table deadlock, so processes take turns under an advisory
// lock. A build cannot run in a transaction, and behind a pooler only a transaction can
// hold a lock, so a second connection holds it.
func (w *Writer) BuildIndex(ctx context.Context, index database.Index) error {
	return w.withConnection(ctx, func(holder *pgx.Conn) error {
		if err := lockIndexes(ctx, session{holder}); err != nil {
			return err
		}
		return w.withConnection(ctx, func(conn *pgx.Conn) error { return w.buildIndex(ctx, session{conn}, index) })
	})
}

// lockIndexes polls, because a statement that waits has a snapshot, and the build that it
// waits for would in turn wait for that snapshot to go.
func lockIndexes(ctx context.Context, holder session) error {
	const begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0"
	if err := holder.Exec(ctx, begin); err != nil {
		return err
	}
	for {
		// The simple protocol leaves no portal open, and so no snapshot.
		results, err := holder.conn.PgConn().Exec(ctx, fmt.Sprintf("SELECT pg_try_advisory_xact_lock(%d)", indexLock)).ReadAll()
		if err != nil || string(results[0].Rows[0][0]) == "t" {
			return err
		}
		if !await.Sleep(ctx, lockTimeout) {
			return ctx.Err()
		}
	}
}

func (w *Writer) buildIndex(ctx context.Context, s session, index database.Index) error {
	name := pgx.Identifier{index.Name}.Sanitize()
	partitions, err := listPartitions(ctx, s, index)
	if err != nil {
		return err
	}
	if len(partitions) == 0 {
		return buildConcurrently(ctx, s, index, target{table: "usage_events", name: name, qualified: name})
	}

	// A partitioned table has no concurrent build. But if each partition has the index
	// already, an ordinary CREATE INDEX only attaches them.
	if exists, _, err := indexState(ctx, s, name); exists || err != nil {
		return err
	}
	for _, partition := range partitions {
		if err := buildConcurrently(ctx, s, index, partition); err != nil {
			return err
		}
	}
	return w.alter(ctx, s, func(tx database.Session) error { return tx.Exec(ctx, index.Create("INDEX", name, "usage_events")) })
}

// target is a table, and the name of its index without and with the schema. All are quoted.
type target struct{ table, name, qualified string }

func listPartitions(ctx context.Context, s session, index database.Index) (partitions []target, err error) {
	const query = `SELECT relid::text, name, relnamespace::regnamespace::text || '.' || name
		FROM pg_partition_tree('usage_events') JOIN pg_catalog.pg_class c ON c.oid = relid,
		quote_ident(left(relname, 40) || '_' || left(md5(relname || $1), 12) || '_idx') AS name
		WHERE level > 0 AND relkind = 'r'`
	var p target
	err = s.Query(ctx, query, []any{index.Name}, []any{&p.table, &p.name, &p.qualified}, func() { partitions = append(partitions, p) })
	return partitions, err
}

func buildConcurrently(ctx context.Context, s session, index database.Index, on target) error {
	exists, valid, err := indexState(ctx, s, on.qualified)
	if err != nil || valid {
		return err
	}
	if exists { // what an interrupted build has left
		if err := s.Exec(ctx, "DROP INDEX CONCURRENTLY IF EXISTS "+on.qualified); err != nil {
			return err
		}
	}
	return s.Exec(ctx, index.Create("INDEX CONCURRENTLY", on.name, on.table))
}

func indexState(ctx context.Context, s session, name string) (exists, valid bool, err error) {
	const query = "SELECT indisvalid FROM pg_catalog.pg_index WHERE indexrelid = to_regclass($1)"
	err = s.Query(ctx, query, []any{name}, []any{&valid}, func() { exists = true })
	return exists, valid, err
}
