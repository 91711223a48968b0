package rollup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// Config configures a [Keeper].
type Config struct {
	DB database.Writer
	// Migrate lets it create the tables and triggers that are missing.
	Migrate bool
	// Timeout bounds work that a live database does at once.
	Timeout time.Duration
	// Ready reports whether the table takes events. Otherwise the background leaves it alone.
	Ready func() bool
	// Observe gets every error of the database.
	Observe func(error)
	Logger  *slog.Logger
}

// Keeper sets the rollups up, folds, rebuilds and prunes. It is safe for concurrent use, and
// any number of processes may have one.
type Keeper struct {
	config  Config
	dialect *database.Dialect
	background

	turn  chan struct{} // held by whoever folds, or uses the fields below
	pace  pace
	chunk int // events; it grows, so that a build is soon of some use
	open  *openChunk
	// refusedAt is when the database last turned the script down for good.
	refusedAt time.Time
}

// NewKeeper returns a keeper whose goroutine starts when it is first resumed.
func NewKeeper(config Config) *Keeper {
	d := config.DB.Dialect()
	k := &Keeper{config: config, dialect: d, turn: make(chan struct{}, 1), pace: newPace(d), chunk: firstChunk}
	k.background.init()
	return k
}

func (k *Keeper) withTurn(ctx context.Context, fn func() error) error {
	select {
	case k.turn <- struct{}{}:
		defer func() { <-k.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := fn()
	k.config.Observe(err)
	return err
}

func (k *Keeper) setup(ctx context.Context) (s database.Setup, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.config.Timeout)
	defer cancel()
	err = database.Retry(ctx, k.config.DB, func() error {
		err := k.config.DB.Snapshot(ctx, func(tx database.Session) (err error) {
			s, err = readSetup(ctx, tx, k.dialect)
			return err
		})
		k.config.Observe(err)
		return err
	})
	return s, err
}

// Install makes one attempt to create what is missing, if the keeper may. It waits for no lock
// for longer than a moment, and the background tries again.
func (k *Keeper) Install(ctx context.Context) {
	if !k.config.Migrate {
		return
	}
	if s, err := k.setup(ctx); err == nil && !s.Has(database.Installed|database.Watched) {
		ctx, cancel := context.WithTimeout(ctx, k.config.Timeout)
		defer cancel()
		_ = k.withTurn(ctx, func() error { return k.install(ctx) })
	}
}

// install needs the turn.
func (k *Keeper) install(ctx context.Context) error {
	err := k.config.DB.Alter(ctx, func(tx database.Session) error {
		hasEvents := false
		if err := tx.Query(ctx, k.dialect.ListColumns, nil, []any{new(string), new(bool)}, func() { hasEvents = true }); err != nil {
			return err
		}
		if !hasEvents { // which is no refusal: the migration may be about to make it
			return &database.Error{Class: database.Transient, Text: "there is no table usage_events"}
		}
		return tx.Exec(ctx, k.dialect.RollupSchema)
	})
	if err != nil && database.Describe(err).Permanent() {
		if k.refusedAt.IsZero() {
			k.config.Logger.Info("usage database: this role cannot set the rollups up, so sums read the whole table", "cause", err)
		}
		k.refusedAt = time.Now()
	}
	return err
}

// require sets the rollups up for a caller who cannot do without.
func (k *Keeper) require(ctx context.Context, want database.Setup) error {
	for deadline := time.Now().Add(k.config.Timeout); ; {
		s, err := k.setup(ctx)
		switch {
		case err != nil || s.Has(want):
			return err
		case s.Has(database.Installed | want&database.Watched):
			return errors.New("this role lacks a right on the rollups: the script usage_rollups.postgresql.sql lists them")
		case !k.config.Migrate:
			return errors.New("the rollups are not set up, and Config.DisableAutoMigrate is set: apply the script usage_rollups")
		case time.Now().After(deadline):
			return errors.New("the rollups cannot be set up: usage_events stays locked, or a trigger on it is disabled")
		}
		err = k.withTurn(ctx, func() error { return k.install(ctx) })
		if err != nil && !database.Describe(err).LockBusy {
			return fmt.Errorf("setting the rollups up: %w", err)
		}
		if err != nil || s.Has(database.Installed) {
			await.Sleep(ctx, 300*time.Millisecond) // writers have their turn
		}
	}
}

// step folds once.
func (k *Keeper) step(ctx context.Context) (f *fold, err error) {
	f = &fold{dialect: k.dialect}
	err = k.withTurn(ctx, func() error {
		f.size, f.chunk, f.open, k.open = k.pace.rows, k.chunk, k.open, nil
		var began time.Time
		err := k.config.DB.Derive(ctx,
			func(tx database.Session) (bool, error) { return f.read(ctx, tx) },
			func(tx database.Session) error { began = time.Now(); return f.write(ctx, tx) })
		if err == nil && f.written {
			k.learn(f, time.Since(began))
			k.pace.pause(ctx)
		}
		// A change that cannot be added up would block all later ones. A build gets stuck on its
		// row too, but only until somebody mends that.
		switch {
		case err == nil || database.Describe(err).Class != database.RowRefused:
			return err
		case f.readsChanges:
			f.before = nil // as if it had not had its turn
			return discardChanges(ctx, k.config.DB)
		case f.written && f.changes > 0:
			return errors.Join(err, discardChanges(ctx, k.config.DB))
		default:
			return err
		}
	})
	return f, err
}

// learn takes a fold that has been committed, and the time for which it wrote. It needs the turn.
func (k *Keeper) learn(f *fold, wrote time.Duration) {
	k.open = f.open
	switch {
	case f.after.stale:
		k.chunk = firstChunk
	case f.bulk:
		k.chunk = min(4*k.chunk, maxChunk)
	}
	k.pace.record(wrote, f.more && len(f.rows) > 0)
}

func discardChanges(ctx context.Context, db database.Writer) error {
	return db.Transact(ctx, func(tx database.Session) error {
		return tx.Exec(ctx, markStale+"; DELETE FROM usage_changes")
	})
}

// CatchUp folds until the rollups cover every event that there was when it was called, and
// tells progress, unless that is nil, the share that they cover.
func (k *Keeper) CatchUp(ctx context.Context, progress func(done float64)) error {
	if err := k.require(ctx, maintainable); err != nil {
		return err
	}
	var newestID *int64
	for {
		f, err := k.step(ctx)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && !database.Describe(err).Conflict:
			return err
		case err != nil || f.before == nil: // another process is folding
			await.Sleep(ctx, 20*time.Millisecond)
			continue
		case !f.before.Setup.Has(maintainable):
			if err := k.require(ctx, maintainable); err != nil {
				return err
			}
			continue
		}

		s := f.before
		if f.more && !f.written { // another process has been quicker, and may need a while
			await.Sleep(ctx, 200*time.Millisecond)
		}
		if newestID == nil {
			newestID = &s.NewestID
		}
		if s.Usable() && s.CoversAllTimes() && s.LastID >= min(*newestID, s.NewestID) && f.changes < f.size && (f.written || f.changes == 0) {
			return nil
		}
		if progress != nil {
			progress(k.share(ctx, s))
		}
	}
}

// share estimates how much of the table the rollups cover.
func (k *Keeper) share(ctx context.Context, s *State) (share float64) {
	if s.stale {
		return 0
	}
	query := fmt.Sprintf(`SELECT (SELECT CAST(COALESCE(sum(requests), 0) AS DOUBLE PRECISION) FROM usage_rollups WHERE span = %d AND depth = 0)
		/ COALESCE((SELECT max(id) FROM usage_events) - (SELECT min(id) FROM usage_events) + 1, 1)`, Ever)
	_ = k.config.DB.Snapshot(ctx, func(tx database.Session) error { // the next fold meets any error too
		return tx.Query(ctx, query, nil, []any{&share}, func() {})
	})
	return min(share, 1)
}

// Rebuild throws the rollups away, and builds them again.
func (k *Keeper) Rebuild(ctx context.Context, progress func(done float64)) error {
	if err := k.require(ctx, database.Installed|database.ReadsRollups|database.WritesRollups); err != nil {
		return err
	}
	if err := k.config.DB.Transact(ctx, func(tx database.Session) error { return tx.Exec(ctx, markStale) }); err != nil {
		return err
	}
	return k.CatchUp(ctx, progress)
}
