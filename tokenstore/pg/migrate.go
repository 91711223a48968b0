package pg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tollgate/tollgate/sql"
)

// Migrate creates the shipped table, or upgrades it while it is in use: it applies
// [sql.Tokens], and then builds, without holding anyone up, the indexes that the
// script leaves out for a large table. The role must own the table.
//
// Migrate can be repeated, after a failure too, and several processes can call it at
// once. What the script says about rights is logged as a warning.
func (a *Admin) Migrate(ctx context.Context) error {
	// Calls take turns, so that those that wait do not use up the connections.
	select {
	case a.migrating <- struct{}{}:
		defer func() { <-a.migrating }()
	case <-ctx.Done():
		return fmt.Errorf("pg: migrating: %w", ctx.Err())
	}
	var migrationErr error
	lockErr := a.withConn(ctx, "migrating", func(holder *pgx.Conn) error {
		if err := lockMigration(ctx, holder); err != nil {
			return err
		}
		migrationErr = a.withConn(ctx, "migrating", func(conn *pgx.Conn) error { return a.migrate(ctx, conn) })
		_, _ = holder.Exec(ctx, "ROLLBACK") // failing that, the pool closes the connection
		return nil
	})
	return cmp.Or(lockErr, migrationErr)
}

// lockMigration waits until no other process migrates, and leaves conn in the
// transaction that holds the lock, which works through any pooler. It polls, because
// a statement that waits holds a snapshot, and the other process's index build
// would in turn wait for that snapshot.
func lockMigration(ctx context.Context, conn *pgx.Conn) error {
	const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0`
	const tryLock = `SELECT pg_try_advisory_xact_lock(hashtext('tollgate: token migration'))`
	for retry := time.Tick(100 * time.Millisecond); ; <-retry {
		if _, err := conn.Exec(ctx, begin); err != nil {
			return err
		}
		// The extended protocol would keep the statement's snapshot, in its portal.
		var locked bool
		if err := conn.QueryRow(ctx, tryLock, pgx.QueryExecModeSimpleProtocol).Scan(&locked); err != nil || locked {
			return err
		}
		if _, err := conn.Exec(ctx, "ROLLBACK"); err != nil {
			return err
		}
	}
}

func (a *Admin) migrate(ctx context.Context, conn *pgx.Conn) error {
	script := sql.Tokens
	if a.schema != "" {
		script = "SET LOCAL search_path = " + a.schema + "; " + script
	}
	if _, err := conn.Exec(ctx, script); err != nil {
		return err
	}
	for _, match := range indexStatement.FindAllStringSubmatch(sql.Tokens, -1) {
		name := match[2]
		create := fmt.Sprintf("%s CONCURRENTLY %s ON %s %s", match[1], name, a.table, match[3])
		if err := a.buildIndex(ctx, conn, name, create); err != nil {
			return err
		}
	}
	return nil
}

// indexStatement finds the indexes in the script: the command, the name and the definition.
var indexStatement = regexp.MustCompile(`(CREATE (?:UNIQUE )?INDEX) IF NOT EXISTS (\w+) ON access_tokens (.*);`)

// buildIndex runs create, unless the table has a valid index of that name.
func (a *Admin) buildIndex(ctx context.Context, conn *pgx.Conn, name, create string) error {
	var qualifiedName string
	var valid bool
	err := conn.QueryRow(ctx, `SELECT indexrelid::regclass::text, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid
		WHERE indrelid = $1::text::regclass AND relname = $2`, a.table, name).Scan(&qualifiedName, &valid)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
	case err != nil || valid:
		return err
	default: // an earlier build was interrupted
		if _, err := conn.Exec(ctx, "DROP INDEX CONCURRENTLY "+qualifiedName); err != nil {
			return err
		}
	}
	_, err = conn.Exec(ctx, create)
	return err
}
