package dbi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// postgresWriter makes a write of unknown outcome safe to repeat, on a table that
// has no unique index.
//
// Every write holds one advisory lock when it sends COMMIT: an ordinary write
// shared, an idempotent one exclusive. COMMIT is sent only after the server has
// granted the lock. So once an idempotent write has it, every earlier attempt has
// either ended, and its rows are visible, or will never commit, however long the
// network holds its packets back.
//
// A holder that hangs must not stall the others, and the server times out only one
// that is idle. So an ordinary write takes the lock after its COPY, and an
// idempotent one arrives whole, in a single message, before it takes the lock.
type postgresWriter struct {
	begin, copy string
	noCopy      atomic.Bool // the table refuses COPY
}

const insertFromJSON = `INSERT INTO usage_events (%[1]s) SELECT %[1]s FROM json_populate_recordset(NULL::usage_events, $rows$%[2]s$rows$) AS e`

func (w *postgresWriter) init(timeout time.Duration) {
	w.begin = fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = %d",
		milliseconds(timeout/2))
	w.copy = fmt.Sprintf("%s; COPY usage_events (%s) FROM STDIN; %s", w.begin, table.Names(), lockShared)
}

var (
	lockShared    = fmt.Sprintf("SELECT pg_advisory_xact_lock_shared(%d)", int64(writeLock))
	lockExclusive = fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", int64(writeLock))
)

func (w *postgresWriter) insert(ctx context.Context, conn *pgconn.PgConn, records []*record, idempotent bool) (added int, err error) {
	if idempotent {
		added, err = w.insertMissing(ctx, conn, records)
	} else {
		added, err = len(records), w.insertAll(ctx, conn, records)
	}
	if err != nil {
		return 0, err
	}

	commit := "COMMIT"
	if added < len(records) {
		// The rows that we found may not be on the synchronous standby yet, and a
		// commit waits for it only if the transaction wrote something.
		commit = "SELECT pg_logical_emit_message(true, 'tollgate', ''::text); COMMIT"
	}
	delete(conn.CustomData(), warningKey)
	if err := conn.Exec(ctx, commit).Close(); err != nil {
		return 0, commitError{err}
	}
	if _, warned := conn.CustomData()[warningKey]; warned {
		return 0, commitError{errNotReplicated}
	}
	return added, nil
}

func (w *postgresWriter) insertAll(ctx context.Context, conn *pgconn.PgConn, records []*record) error {
	if !w.noCopy.Load() {
		_, err := conn.CopyFrom(ctx, &copyReader{records: records}, w.copy)
		if !refusesCopy(err) {
			return err
		}
		w.noCopy.Store(true)
		if err := conn.Exec(ctx, "ROLLBACK").Close(); err != nil {
			return err
		}
	}
	return conn.Exec(ctx, w.begin+"; "+insertStatement(records)+"; "+lockShared).Close()
}

func (w *postgresWriter) insertMissing(ctx context.Context, conn *pgconn.PgConn, records []*record) (int, error) {
	// IS NOT DISTINCT FROM keeps the planner off the index that we do not want, and
	// OFFSET 0 from joining with the whole table.
	probe := "u.request_id = e.request_id AND u.created_at IS NOT DISTINCT FROM e.created_at"
	if findByTime(records) {
		probe = "u.created_at = e.created_at AND u.request_id IS NOT DISTINCT FROM e.request_id"
	}
	results, err := conn.Exec(ctx, w.begin+"; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; "+lockExclusive+"; "+insertStatement(records)+`
		WHERE COALESCE(e.request_id, '') = '' OR NOT EXISTS (SELECT FROM usage_events AS u WHERE `+probe+`
			AND COALESCE(u.api_key_id, '') = COALESCE(e.api_key_id, '') AND COALESCE(u.model, '') = COALESCE(e.model, '')
			AND (u.input_tokens, u.output_tokens, u.total_tokens) = (e.input_tokens, e.output_tokens, e.total_tokens)
			OFFSET 0)`).ReadAll()
	if err != nil {
		return 0, err
	}
	return int(results[len(results)-1].CommandTag.RowsAffected()), nil
}

// insertStatement carries its rows as a literal, since a statement with parameters
// takes several messages. No text can end the literal: it has no dollar sign.
func insertStatement(records []*record) string {
	rows := lines(records)
	rows = bytes.ReplaceAll(rows[:len(rows)-1], []byte("\n"), []byte(","))
	rows = bytes.ReplaceAll(rows, []byte("$"), []byte(`\u0024`))
	return fmt.Sprintf(insertFromJSON, table.Names(), "["+string(rows)+"]")
}

// copyReader encodes records as the server takes them in.
type copyReader struct {
	records []*record
	pending bytes.Buffer
}

func (c *copyReader) Read(p []byte) (int, error) {
	for len(c.records) > 0 && c.pending.Len() < len(p) {
		c.pending.Grow(512)
		row := c.records[0].row()
		c.pending.Write(row.AppendCopy(c.pending.AvailableBuffer()))
		c.records = c.records[1:]
	}
	n, err := c.pending.Read(p)
	if len(c.records) == 0 && c.pending.Len() == 0 {
		err = io.EOF
	}
	return n, err
}

// refusesCopy reports whether err is how the server refuses COPY into a view, or
// under row-level security.
func refusesCopy(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (refusal.Code == "0A000" || refusal.Code == "42809")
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
