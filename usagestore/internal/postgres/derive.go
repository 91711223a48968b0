package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// beginMaintenance ends the transaction of a process that has frozen, and leaves a live one the
// time to work between two statements.
const beginMaintenance = "BEGIN ISOLATION LEVEL %s; SET LOCAL idle_in_transaction_session_timeout = '10s'; " +
	"SET LOCAL jit = off; SET LOCAL work_mem = '16MB'"

// Transact implements [database.Writer].
func (w *Writer) Transact(ctx context.Context, fn func(database.Session) error) error {
	return w.maintain(ctx, "READ COMMITTED", fn)
}

// Derive implements [database.Writer]. Both parts are one transaction, so that no failover can
// come between them.
func (w *Writer) Derive(ctx context.Context, read func(database.Session) (bool, error), write func(database.Session) error) error {
	return w.maintain(ctx, "REPEATABLE READ", func(tx database.Session) error {
		var locked bool
		err := tx.Query(ctx, fmt.Sprintf("SELECT pg_try_advisory_xact_lock(%d, hashtext(current_schema()))", deriveLock), nil, []any{&locked}, func() {})
		if err != nil || !locked {
			return err
		}
		if needed, err := read(tx); err != nil || !needed {
			return err
		}
		return write(tx)
	})
}

func (w *Writer) maintain(ctx context.Context, isolation string, fn func(database.Session) error) error {
	return w.withConnection(ctx, func(conn *pgx.Conn) error {
		if err := w.execQuickly(ctx, conn.PgConn(), fmt.Sprintf(beginMaintenance, isolation)); err != nil {
			return err
		}
		if err := fn(session{conn}); err != nil {
			return err
		}
		return w.execQuickly(ctx, conn.PgConn(), "COMMIT")
	})
}
