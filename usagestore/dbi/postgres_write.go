package dbi

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tollgate/tollgate/internal/column"
)

// This file makes a write of unknown outcome safe to repeat, on a table that has no
// unique index.
//
// Every write holds one advisory lock when it sends COMMIT: an ordinary write
// shared, an idempotent one exclusive. COMMIT is sent only after the server has
// granted the lock. So once an idempotent write has it, every earlier attempt has
// either ended, and its rows are visible, or will never commit, however long the
// network holds its packets back.
//
// A writer that hangs must not stall the others, and the server times out only a
// session that is idle: not one that waits for the rest of a COPY, or for the
// parameters of a statement. So each statement is one message, with its rows in it.

var (
	// As a condition, which is always true, it saves the server a statement.
	lockShared = fmt.Sprintf(" WHERE pg_advisory_xact_lock_shared(%d) IS NOT NULL", int64(writeLock))
	// The settings keep the search for repeats on an index, however small the table was
	// when it was last analyzed.
	lockExclusive = fmt.Sprintf("; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SELECT pg_advisory_xact_lock(%d)", int64(writeLock))

	insertInto = "; INSERT INTO usage_events (" + table.Names() + ") "
)

func (p *postgres) insert(ctx context.Context, records []*record, idempotent bool) (added int, err error) {
	err = p.connected(ctx, func(conn *pgx.Conn) (err error) {
		if added, err = p.sendRows(ctx, conn.PgConn(), records, idempotent); err != nil {
			return err
		}
		return commitWrite(ctx, conn.PgConn(), idempotent && added < len(records))
	})
	return added, err
}

// sendRows encodes each statement while the server runs the one before.
func (p *postgres) sendRows(ctx context.Context, conn *pgconn.PgConn, records []*record, idempotent bool) (added int, err error) {
	statement, appendRows := append(make([]byte, 0, 2048), p.begin...), appendAll
	if idempotent {
		statement, appendRows = append(statement, lockExclusive...), appendMissing
	}

	var running *pgconn.MultiResultReader
	finish := func() error {
		if running == nil {
			return nil
		}
		for running.NextResult() {
			if tag, _ := running.ResultReader().Close(); tag.Insert() { // Close has any error too
				added += int(tag.RowsAffected())
			}
		}
		return running.Close()
	}
	for _, chunk := range byStatement(records) {
		statement = appendRows(append(statement, insertInto...), chunk)
		if err := finish(); err != nil {
			return 0, err
		}
		running, statement = conn.Exec(ctx, string(statement)), statement[:0]
	}
	err = finish()
	return added, err
}

// byStatement divides the records of a write. A long write opens with a short
// statement, because the server is idle while that one is encoded.
func byStatement(records []*record) [][]*record {
	const opening, most = 200, 1600
	if len(records) <= most {
		return [][]*record{records}
	}
	return slices.AppendSeq([][]*record{records[:opening]}, slices.Chunk(records[opening:], most))
}

func rowsOf(records []*record) []column.Row {
	rows := make([]column.Row, len(records))
	for i, r := range records {
		rows[i] = r.row()
	}
	return rows
}

func appendAll(dst []byte, records []*record) []byte {
	return append(column.AppendSelect(dst, rowsOf(records), false), lockShared...)
}

func appendMissing(dst []byte, records []*record) []byte {
	// IS NOT DISTINCT FROM keeps the planner off the index that we do not want, and
	// OFFSET 0 from joining with the whole table.
	probe := "u.request_id = e.request_id AND u.created_at IS NOT DISTINCT FROM e.created_at"
	if findByTime(records) {
		probe = "u.created_at = e.created_at AND u.request_id IS NOT DISTINCT FROM e.request_id"
	}
	return fmt.Appendf(column.AppendSelect(append(dst, "SELECT * FROM ("...), rowsOf(records), true), `) AS e (%s)
		WHERE COALESCE(e.request_id, '') = '' OR NOT EXISTS (SELECT FROM usage_events AS u WHERE %s
			AND COALESCE(u.api_key_id, '') = COALESCE(e.api_key_id, '') AND COALESCE(u.model, '') = COALESCE(e.model, '')
			AND (u.input_tokens, u.output_tokens, u.total_tokens) = (e.input_tokens, e.output_tokens, e.total_tokens)
			OFFSET 0)`, table.Names(), probe)
}

func commitWrite(ctx context.Context, conn *pgconn.PgConn, skippedRows bool) error {
	commit := "COMMIT"
	if skippedRows {
		// The rows that we found may not be on the synchronous standby yet, and a
		// commit waits for it only if the transaction wrote something.
		commit = "SELECT pg_logical_emit_message(true, 'tollgate', ''::text); COMMIT"
	}
	delete(conn.CustomData(), warningKey)
	if err := conn.Exec(ctx, commit).Close(); err != nil {
		return commitError{err}
	}
	if _, warned := conn.CustomData()[warningKey]; warned {
		return commitError{errNotReplicated}
	}
	return nil
}

// A commit whose wait for the synchronous standby is cancelled succeeds, with a
// warning, although a failover would lose it.
const warningKey = "tollgate.warned"

var errNotReplicated = errors.New("the commit did not wait for the synchronous standby")

func noteWarning(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[warningKey] = true
	}
}
