package dbi

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// Prune deletes the events of the whole UTC days before a time, which must not be in the future,
// and keeps their sums. It works in small transactions, oldest events first, so an error loses
// nothing and the next call goes on. Any number of processes may call it at once.
//
// The end of the last day that has lost events is the horizon. Before it, an event counts as
// dated at the start of its quarter hour, which is exact for the hours and days of every zone,
// and sums by end user or request id fail with [usagestore.ErrPruned].
func (s *Store) Prune(ctx context.Context, before time.Time) (deleted int64, err error) {
	if before.Truncate(24 * time.Hour).After(time.Now()) {
		return 0, fmt.Errorf("dbi: pruning: %s is in the future", before.UTC().Format(time.DateOnly))
	}
	err = s.maintain(ctx, "pruning", func(ctx context.Context) (err error) {
		deleted, err = s.rollups.Prune(ctx, before)
		return err
	})
	return deleted, err
}

// Rebuild makes the rollups again from the events, after a change that no trigger has seen,
// such as a dropped partition. It keeps the sums of pruned events. Writes go on meanwhile, and
// sums are right. If it is cut off, the background of any store finishes the work.
//
// It tells progress, unless that is nil, the share that is done, from 0 to 1.
func (s *Store) Rebuild(ctx context.Context, progress func(done float64)) error {
	return s.maintain(ctx, "rebuilding the rollups", func(ctx context.Context) error { return s.rollups.Rebuild(ctx, progress) })
}

// UpdateRollups does at once what the background does by itself: it returns when the rollups have
// every event that was stored before. Sums are right without it, so it is for a script that wants
// them fast as well, say after an import. progress is as for [Store.Rebuild].
func (s *Store) UpdateRollups(ctx context.Context, progress func(done float64)) error {
	return s.maintain(ctx, "updating the rollups", func(ctx context.Context) error { return s.rollups.CatchUp(ctx, progress) })
}

func (s *Store) maintain(ctx context.Context, what string, work func(context.Context) error) error {
	return whileOpen(ctx, s.life, func(ctx context.Context) error {
		err := s.afterFlush(ctx, func() error { return work(ctx) })
		if failure, ok := errors.AsType[*database.Error](err); ok && failure.Class == database.RowRefused {
			return fmt.Errorf("dbi: %s: %s", what, err.Error()) // no event has been refused
		}
		if err != nil {
			return fmt.Errorf("dbi: %s: %w", what, err)
		}
		return nil
	})
}
