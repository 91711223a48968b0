package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// rowsPerInsert are the sizes of the prepared statements, largest first. Each run
// of one opens five indexes and updates the id sequence, so long ones are faster.
var rowsPerInsert = [...]int{32, 8, 1}

// inserter is the prepared statements for one selection of columns.
type inserter struct {
	columns    record.Columns
	statements []*sql.Stmt // by rowsPerInsert
}

// prepareInserter must not be called inside a transaction, which has the only connection.
func prepareInserter(ctx context.Context, db *sql.DB, columns record.Columns) (*inserter, error) {
	in := &inserter{columns: columns}
	row := ",(?" + strings.Repeat(",?", len(columns.Columns)-1) + ")"
	for _, rows := range rowsPerInsert {
		text := fmt.Sprintf("INSERT INTO usage_events (%s) VALUES %s", columns.Names(), strings.Repeat(row, rows)[1:]) //nolint:gosec // no user's text
		statement, err := db.PrepareContext(ctx, text)
		if err != nil {
			in.close()
			return nil, err
		}
		in.statements = append(in.statements, statement)
	}
	return in, nil
}

func (in *inserter) close() {
	for _, statement := range in.statements {
		_ = statement.Close() // it holds no data
	}
}

// insert takes no context, since the driver would start a goroutine for each statement
// to watch it. The transaction ends with its own.
func (in *inserter) insert(tx *sql.Tx, records []*record.Record) error {
	ctx := context.Background()
	var args []any
	for i, size := range rowsPerInsert {
		if len(records) < size {
			continue
		}
		statement := tx.StmtContext(ctx, in.statements[i])
		for ; len(records) >= size; records = records[size:] {
			args = slices.Grow(args[:0], size*len(in.columns.Columns))
			for _, r := range records[:size] {
				row := r.Row(in.columns)
				args = row.AppendArgs(args)
			}
			result, err := statement.ExecContext(ctx, args...)
			if err != nil {
				return err
			}
			last, _ := result.LastInsertId() // this driver always has it
			for j, r := range records[:size] {
				r.ID = last - int64(size-1-j)
			}
		}
	}
	return nil
}

// missing returns the records that the table does not have.
func missing(ctx context.Context, tx session, search *record.Search) ([]*record.Record, error) {
	list := []byte("[null")
	for _, value := range search.Values {
		list, _ = jsontext.AppendQuote(append(list, ','), value) // it is clean
	}
	var row record.Candidate
	dest := make([]any, len(row))
	for i := range row {
		dest[i] = &row[i]
	}
	query := fmt.Sprintf("%s WHERE %s IN (SELECT value FROM json_each($1))", search.Select(dialect.CreatedAtText), search.Column)
	err := tx.Query(ctx, query, []any{string(list) + "]"}, dest, func() { search.Found(&row) })
	return search.Missing(), err
}
