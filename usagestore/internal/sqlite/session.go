package sqlite

import (
	"context"
	"database/sql"
	"strings"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// session implements [database.Session].
type session struct{ tx *sql.Tx }

func (s session) Exec(ctx context.Context, statement string) error {
	_, err := s.tx.ExecContext(ctx, statement)
	return err
}

func (s session) Query(ctx context.Context, statement string, args, dest []any, each func()) error {
	rows, err := s.tx.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}

func (s session) InsertArrays(ctx context.Context, insert string, arrays []database.Array, onConflict string) error {
	statement, err := s.tx.PrepareContext(ctx, insert+" VALUES (?"+strings.Repeat(",?", len(arrays)-1)+") "+onConflict)
	if err != nil {
		return err
	}
	defer statement.Close()
	// The driver would start a goroutine for each row to watch ctx. The transaction ends with it.
	ctx = context.WithoutCancel(ctx)
	args := make([]any, len(arrays))
	for row := range len(arrays[0].Numbers) + len(arrays[0].Texts) {
		for i, array := range arrays {
			if array.Texts != nil {
				args[i] = array.Texts[row]
			} else {
				args[i] = array.Numbers[row]
			}
		}
		if _, err := statement.ExecContext(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
