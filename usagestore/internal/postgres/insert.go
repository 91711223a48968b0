package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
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

// The keys of the advisory locks spell "tollgat", and a digit.
const (
	writeLock     int64 = 0x746f6c6c67617431
	migrationLock int64 = 0x746f6c6c67617432
	indexLock     int64 = 0x746f6c6c67617433
	deriveLock    int32 = 0x746f6c6c // with the hash of a schema
)

var (
	// As a condition, which is always true, it saves the server a statement.
	lockShared = fmt.Sprintf(" WHERE pg_advisory_xact_lock_shared(%d) IS NOT NULL", writeLock)
	// The settings keep the search for repeats on an index, however small the table was
	// when it was last analyzed.
	lockExclusive = fmt.Sprintf("; SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SELECT pg_advisory_xact_lock(%d)", writeLock)
)

// Writer implements [database.Writer].
type Writer struct {
	*Pool
	begin string // of a transaction that takes locks
}

// NewWriter returns the connections for writes and migrations. It does not connect.
func NewWriter(config Config) (*Writer, error) {
	// One each for the queue, the replay, a ping, a fold and a prune, and two for building an index.
	pool, err := newPool(config, 7)
	if err != nil {
		return nil, err
	}
	const begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = %d"
	return &Writer{pool, fmt.Sprintf(begin, database.Milliseconds(config.Timeout/2))}, nil
}

// CheckFiles implements [database.Writer]. A server looks after its own.
func (*Writer) CheckFiles(context.Context) error { return nil }

// Insert implements [database.Writer].
func (w *Writer) Insert(ctx context.Context, columns record.Columns, records []*record.Record, rule record.Rule, screen database.Screen) (added int, err error) {
	err = w.withConnection(ctx, func(conn *pgx.Conn) (err error) {
		tx := transaction{conn.PgConn(), columns}
		if rule == record.NoRepeats {
			added, err = tx.insert(ctx, w.begin, records)
		} else {
			added, err = tx.insertMissing(ctx, w.begin, rule.Search(records), func(missing []*record.Record) ([]*record.Record, error) {
				return screen(ctx, session{conn}, missing)
			})
		}
		if err != nil {
			return err
		}
		return tx.commit(ctx)
	})
	return added, err
}

// transaction is one write.
type transaction struct {
	conn    *pgconn.PgConn
	columns record.Columns
}

// insert sends prefix and the rows. It encodes each statement while the server runs the
// one before.
func (tx transaction) insert(ctx context.Context, prefix string, records []*record.Record) (added int, err error) {
	var running *pgconn.MultiResultReader
	finish := func() error {
		if running == nil {
			return nil
		}
		for running.NextResult() {
			tag, _ := running.ResultReader().Close() // running.Close has any error too
			if tag.Insert() {
				added += int(tag.RowsAffected())
			}
		}
		return running.Close()
	}

	statement := append(make([]byte, 0, 2048), prefix...)
	for _, chunk := range byStatement(records) {
		statement = append(tx.appendInsert(statement, chunk), lockShared...)
		if err := finish(); err != nil {
			return 0, err
		}
		running, statement = tx.conn.Exec(ctx, string(statement)), statement[:0]
	}
	err = finish()
	return added, err
}

// byStatement divides the records of a write. A long write opens with a short
// statement, because the server is idle while that one is encoded.
func byStatement(records []*record.Record) [][]*record.Record {
	const opening, most = 200, 1600
	if len(records) <= most {
		return [][]*record.Record{records}
	}
	return slices.AppendSeq([][]*record.Record{records[:opening]}, slices.Chunk(records[opening:], most))
}

func (tx transaction) appendInsert(dst []byte, records []*record.Record) []byte {
	rows := make([]column.Row, len(records))
	for i, r := range records {
		rows[i] = r.Row(tx.columns)
	}
	dst = append(append(append(dst, "; INSERT INTO usage_events ("...), tx.columns.Names()...), ") "...)
	return column.AppendSelect(dst, rows)
}

func (tx transaction) insertMissing(ctx context.Context, begin string, search *record.Search, screen func([]*record.Record) ([]*record.Record, error)) (int, error) {
	records := search.Missing() // all of them, so far
	if len(search.Values) == 0 {
		return tx.insert(ctx, begin, records)
	}
	query := fmt.Appendf(nil, "%s%s; %s WHERE %s = ANY(", begin, lockExclusive, search.Select(dialect.CreatedAtText), search.Column)
	results := tx.conn.Exec(ctx, string(append(column.AppendTextArray(query, search.Values), ')')))
	var row record.Candidate
	for results.NextResult() {
		result := results.ResultReader()
		for result.NextRow() && len(result.Values()) == len(row) { // not the lock's result
			for i, value := range result.Values() {
				row[i] = string(value)
			}
			search.Found(&row)
		}
		_, _ = result.Close() // results.Close has any error too
	}
	if err := results.Close(); err != nil {
		return 0, err
	}

	missing, err := screen(search.Missing())
	if err != nil {
		return 0, err
	}
	if len(missing) > 0 {
		return tx.insert(ctx, "", missing)
	}
	return 0, tx.requireStandby(ctx, records[:1])
}

// requireStandby makes a transaction that has added no row wait for the synchronous
// standby, which may not have the rows that it found. A commit waits only if its
// transaction wrote to the WAL, so this inserts a row and takes it back. Unlike other
// ways to write WAL, that needs no further right.
func (tx transaction) requireStandby(ctx context.Context, sample []*record.Record) error {
	const undo = "ROLLBACK TO SAVEPOINT standby"
	statement := tx.appendInsert([]byte("SAVEPOINT standby"), sample)
	statement = append(statement, " WHERE current_setting('synchronous_standby_names') <> ''; "+undo...)
	err := tx.conn.Exec(ctx, string(statement)).Close()
	answer, _ := errors.AsType[*pgconn.PgError](err)
	if classOf(answer) == database.RowRefused { // by a user's unique index, once the row is in the WAL
		return tx.conn.Exec(ctx, undo).Close()
	}
	return err
}

func (tx transaction) commit(ctx context.Context) error {
	delete(tx.conn.CustomData(), notReplicatedKey)
	if err := tx.conn.Exec(ctx, "COMMIT").Close(); err != nil {
		return commitError{err}
	}
	if _, warned := tx.conn.CustomData()[notReplicatedKey]; warned {
		return commitError{errNotReplicated}
	}
	return nil
}

// A commit whose wait for the synchronous standby is cancelled succeeds, with a
// warning, although a failover would lose it.
const notReplicatedKey = "tollgate.not_replicated"

var errNotReplicated = errors.New("the commit did not wait for the synchronous standby")

func noteCancelledReplication(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[notReplicatedKey] = true
	}
}
