package rollup

import (
	"context"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// CatchUp folds until the rollups cover every event that there was when it was called, and
// tells progress, unless that is nil, the share that they cover.
func (k *Keeper) CatchUp(ctx context.Context, progress func(done float64)) error {
	if err := k.require(ctx, maintainable); err != nil {
		return err
	}
	newestID := int64(allIDs)
	for {
		f, err := k.step(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil && f.outcome == notSetUp {
			err = k.require(ctx, maintainable)
		}
		if err != nil {
			return err
		}

		switch s := &f.before; f.outcome {
		case idle, committed:
			newestID = min(newestID, s.NewestID)
			if s.Usable() && s.CoversAllTimes() && s.LastID >= newestID && f.changes < f.size {
				return nil
			}
		case locked, overtaken:
			await.Sleep(ctx, 100*time.Millisecond)
		default:
		}
		if progress != nil {
			progress(k.share(ctx))
		}
	}
}

// share estimates how much of the table the rollups cover.
func (k *Keeper) share(ctx context.Context) (share float64) {
	query := fmt.Sprintf(`SELECT (SELECT CAST(COALESCE(sum(requests), 0) AS DOUBLE PRECISION) FROM usage_rollups WHERE span = %d AND depth = 0)
		/ COALESCE((SELECT max(id) FROM usage_events) - (SELECT min(id) FROM usage_events) + 1, 1)
		FROM usage_rollup_state WHERE stale = 0`, Ever)
	_ = k.config.DB.Snapshot(ctx, func(tx database.Session) error { // the next fold meets any error too
		return tx.Query(ctx, query, nil, []any{&share}, func() {})
	})
	return min(share, 1)
}

// Rebuild throws the rollups away, and builds them again.
func (k *Keeper) Rebuild(ctx context.Context, progress func(done float64)) error {
	if err := k.require(ctx, database.Installed|database.ReadsRollups|database.WritesRollups|database.ReadsPruned); err != nil {
		return err
	}
	// After a partial restore, the state may not know all that usage_pruned has.
	reset := fmt.Sprintf("%s, pruned_before = COALESCE(%s, 0), pruned_rows = (SELECT COALESCE(sum(requests), 0) FROM usage_pruned WHERE span = %d AND depth = 0)",
		markStale, horizon, Ever)
	if err := k.config.DB.Transact(ctx, func(tx database.Session) error { return tx.Exec(ctx, reset) }); err != nil {
		return err
	}
	return k.CatchUp(ctx, progress)
}
