package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// Exchange commits write, and then runs read on one snapshot. It is all one message, which the
// server has whole before it takes a lock, so a client that freezes holds up no other.
func (p *Pool) Exchange(ctx context.Context, write, read []database.Statement) error {
	statements := slices.Concat(p.inTransaction("READ COMMITTED", write), p.inTransaction("REPEATABLE READ READ ONLY", read))
	var message strings.Builder
	for _, s := range statements {
		message.WriteString(s.SQL)
		message.WriteString(";\n")
	}
	return p.withConnection(ctx, func(conn *pgx.Conn) error {
		results := conn.PgConn().Exec(ctx, message.String())
		for i := 0; i < len(statements) && results.NextResult(); i++ {
			rows, s := pgx.RowsFromResultReader(conn.TypeMap(), results.ResultReader()), statements[i]
			if _, err := pgx.ForEachRow(rows, s.Dest, func() error { s.Each(); return nil }); err != nil {
				_ = results.Close() // it has no other error
				return err
			}
		}
		return results.Close()
	})
}

func (p *Pool) inTransaction(mode string, statements []database.Statement) []database.Statement {
	if len(statements) == 0 {
		return nil
	}
	return slices.Concat([]database.Statement{
		{SQL: "BEGIN ISOLATION LEVEL " + mode},
		{SQL: "SET LOCAL jit = off"},
		// The server gives up first, so that a slow statement is not taken for a frozen link.
		{SQL: fmt.Sprint("SET LOCAL statement_timeout = ", database.Milliseconds(p.config.Timeout*3/4))},
	}, statements, []database.Statement{{SQL: "COMMIT"}})
}
