package postgres

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// session implements [database.Session].
type session struct{ conn *pgx.Conn }

func (s session) Exec(ctx context.Context, statement string) error {
	return s.conn.PgConn().Exec(ctx, statement).Close()
}

// binaryResults are quicker than text for both sides, and keep every digit of a float.
var binaryResults = []int16{pgx.BinaryFormatCode}

func (s session) Query(ctx context.Context, statement string, args, dest []any, each func()) error {
	var rows pgx.Rows
	if len(args) == 0 {
		rows = pgx.RowsFromResultReader(s.conn.TypeMap(), s.conn.PgConn().ExecParams(ctx, statement, nil, nil, nil, binaryResults))
	} else {
		rows, _ = s.conn.Query(ctx, statement, args...) // rows has the error too
	}
	_, err := pgx.ForEachRow(rows, dest, func() error { each(); return nil })
	return err
}

func (s session) InsertArrays(ctx context.Context, insert string, arrays []database.Array, onConflict string) error {
	statement := append([]byte(insert), " SELECT "...)
	for _, array := range arrays {
		statement = append(statement, "unnest("...)
		if array.Texts != nil {
			statement = append(column.AppendTextArray(statement, array.Texts), "::text[]),"...)
			continue
		}
		statement = append(statement, "'{"...)
		for _, n := range array.Numbers {
			statement = append(strconv.AppendInt(statement, n, 10), ',')
		}
		statement = append(statement[:len(statement)-1], "}'::bigint[]),"...)
	}
	return s.Exec(ctx, string(statement[:len(statement)-1])+" "+onConflict)
}
