package dbi

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/instant"
)

// rowsPerInsert are the sizes of the prepared statements, largest first. Each run
// of one opens five indexes and updates the id sequence, so long ones are faster.
var rowsPerInsert = [...]int{32, 8, 1}

type sqliteStatements struct {
	mu      sync.Mutex
	inserts [len(rowsPerInsert)]*sql.Stmt
}

// prepare must not be called inside a transaction, which has the only connection.
func (s *sqliteStatements) prepare(ctx context.Context, db *sql.DB) (inserts [len(rowsPerInsert)]*sql.Stmt, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, rows := range rowsPerInsert {
		if s.inserts[i] != nil {
			continue
		}
		row := ",(?" + strings.Repeat(",?", len(table.Columns)-1) + ")"
		statement := fmt.Sprintf("INSERT INTO usage_events (%s) VALUES %s", table.Names(), strings.Repeat(row, rows)[1:]) //nolint:gosec // no user's text
		if s.inserts[i], err = db.PrepareContext(ctx, statement); err != nil {
			return inserts, err
		}
	}
	return s.inserts, nil
}

// insert needs no lock of its own: the transaction begins by taking SQLite's.
func (s *sqlite) insert(ctx context.Context, records []*record, idempotent bool) (int, error) {
	inserts, err := s.statements.prepare(ctx, s.writer)
	if err != nil {
		return 0, err
	}
	err = transact(ctx, s.writer, func(tx *sql.Tx) (err error) {
		if idempotent {
			if records, err = missing(ctx, sqliteSession{tx}, records); err != nil {
				return err
			}
		}
		return insertRows(tx, inserts, records)
	})
	return len(records), err
}

// insertRows takes no context, since the driver would start a goroutine for each
// statement to watch it. The transaction ends with its own.
func insertRows(tx *sql.Tx, inserts [len(rowsPerInsert)]*sql.Stmt, records []*record) error {
	ctx := context.Background()
	var args []any
	for i, size := range rowsPerInsert {
		if len(records) < size {
			continue
		}
		insert := tx.StmtContext(ctx, inserts[i])
		for ; len(records) >= size; records = records[size:] {
			args = slices.Grow(args[:0], size*len(table.Columns))
			for _, r := range records[:size] {
				row := r.row()
				args = row.AppendArgs(args)
			}
			result, err := insert.ExecContext(ctx, args...)
			if err != nil {
				return err
			}
			last, _ := result.LastInsertId() // this driver always has it
			for j, r := range records[:size] {
				r.id = last - int64(size-1-j)
			}
		}
	}
	return nil
}

// missing returns the records that the table does not have.
func missing(ctx context.Context, tx session, records []*record) ([]*record, error) {
	wanted := make(map[repeatKey]bool, len(records))
	index, value := "request_id", func(r *record) string { return r.event.RequestID }
	if findByTime(records) {
		index, value = "created_at", func(r *record) string { return instant.Format(r.event.CreatedAt) }
	}
	list := []byte("[null")
	for _, r := range records {
		wanted[r.key()] = true
		if r.event.RequestID != "" {
			list, _ = jsontext.AppendQuote(append(list, ','), value(r)) // it is clean
		}
	}

	var key repeatKey
	var createdAt string
	query := fmt.Sprintf(`SELECT request_id, CAST(created_at AS TEXT), COALESCE(api_key_id, ''), COALESCE(model, ''),
		input_tokens, output_tokens, total_tokens
		FROM usage_events WHERE %s IN (SELECT value FROM json_each($1)) AND +request_id <> ''`, index)
	dest := []any{&key.requestID, &createdAt, &key.keyID, &key.model, &key.input, &key.output, &key.total}
	err := tx.query(ctx, query, []any{string(list) + "]"}, dest, func() {
		at, _ := instant.Parse(createdAt) // a time that cannot be read matches nothing
		key.createdAt = at.UnixMicro()
		delete(wanted, key)
	})
	return slices.DeleteFunc(slices.Clone(records), func(r *record) bool { return !wanted[r.key()] }), err
}
