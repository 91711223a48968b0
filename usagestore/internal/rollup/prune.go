package rollup

import (
	"context"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
)

// Prune deletes the events of the whole UTC days before a time, oldest first, and keeps their
// sums. Each batch is one transaction, so it can be cut off at any point.
func (k *Keeper) Prune(ctx context.Context, before time.Time) (deleted int64, err error) {
	if err := k.require(ctx, database.Installed|database.ReadsPruned); err != nil {
		return 0, err
	}
	d := k.dialect
	old := d.Until("created_at", time.Unix(Day.Floor(before.Unix()), 0)) + " AND " + relation.Events(d).Quarter() + fmt.Sprint(" <> ", relation.Undated)
	var oldest *int64 // the id of the oldest event that is left to delete, after the last batch
	for pace := newPace(d); ; pace.pause(ctx) {
		var rows int64
		var next *int64
		began := time.Now()
		err := k.config.DB.Transact(ctx, func(tx database.Session) (err error) {
			if rows, err = pruneBatch(ctx, tx, d, old, min(pace.rows, maxPruned)); err != nil {
				return err
			}
			// A batch is also short if another process has deleted some of its rows.
			return tx.Query(ctx, "SELECT id FROM usage_events WHERE "+old+" ORDER BY created_at LIMIT 1", nil, []any{&next}, func() {})
		})
		k.config.Observe(err)
		if err != nil && database.Describe(err).Conflict {
			continue
		}
		if err != nil {
			return deleted, err
		}
		deleted += rows
		pace.record(time.Since(began), next != nil)

		// Every query reads the changes, so they must not pile up.
		for {
			if f, err := k.step(ctx); err != nil || f.outcome != committed || f.changes < f.size {
				break // the background goes on with them, and reports what fails
			}
		}
		switch {
		case next == nil:
			return deleted, nil
		case rows == 0 && oldest != nil && *oldest == *next:
			return deleted, fmt.Errorf("the event with the id %d stays although it was deleted, because of a trigger or a rule", *next)
		}
		oldest = next
	}
}

// maxPruned bounds the rows that a batch locks.
const maxPruned = 20_000

func pruneBatch(ctx context.Context, tx database.Session, d *database.Dialect, old string, size int) (rows int64, err error) {
	// The rows go first. A TRUNCATE, too, locks usage_events before the state.
	statement := fmt.Sprintf("DELETE FROM usage_events WHERE id IN (SELECT id FROM usage_events WHERE %s ORDER BY created_at LIMIT %d) AND %s RETURNING %s",
		old, size, d.Unindexed+old, relation.Events(d).Columns(shape))
	sums, newest := newBatch(Pruned), relation.Undated
	var row relation.Row
	err = tx.Query(ctx, statement, nil, shape.Dest(&row), func() {
		sums.add(&row)
		rows, newest = rows+1, max(newest, row.At)
	})
	if err == nil && rows > 0 {
		err = moveHorizon(ctx, tx, rows, Day.Next(newest))
	}
	if err == nil {
		err = Pruned.add(ctx, tx, sums.sorted())
	}
	return rows, err
}

// moveHorizon notes pruned rows in the state. Its lock makes the writers of usage_pruned take turns.
func moveHorizon(ctx context.Context, tx database.Session, rows, horizon int64) error {
	statement := fmt.Sprintf(`UPDATE usage_rollup_state SET pruned_rows = pruned_rows + %d,
		pruned_before = CASE WHEN pruned_rows > 0 AND pruned_before > %d THEN pruned_before ELSE %[2]d END RETURNING pruned_rows`, rows, horizon)
	noted := false
	err := tx.Query(ctx, statement, nil, []any{new(int64)}, func() { noted = true })
	if err == nil && !noted {
		return &database.Error{Class: database.TableUnusable, Text: "usage_rollup_state has lost its row"}
	}
	return err
}
