package rollup

import (
	"context"
	"errors"
	"log/slog"
	"sync"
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
	warnUndated sync.Once

	turn  chan struct{} // held by whoever folds, or uses the fields below
	pace  pace
	chunk int // events; it starts small, so that a build is soon of some use
	open  *openChunk
	// refusedAt is when the database last turned the script down for good.
	refusedAt time.Time
}

// NewKeeper returns a keeper whose goroutine starts when it is first resumed.
func NewKeeper(config Config) *Keeper {
	d := config.DB.Dialect()
	k := &Keeper{config: config, dialect: d, turn: make(chan struct{}, 1), pace: newPace(d), chunk: firstChunk}
	k.init()
	return k
}

func (k *Keeper) withTurn(ctx context.Context, fn func() error) error {
	return await.InTurn(ctx, k.turn, func() error {
		err := fn()
		k.config.Observe(err)
		return err
	})
}

// outcome is how a fold has ended, if not with an error.
type outcome int

const (
	locked    outcome = iota // another process is folding
	notSetUp                 // a table, a trigger or a right is missing
	idle                     // there was nothing to write
	overtaken                // another process has changed the rollups since this one read them
	again                    // it has failed, and removed the cause
	committed
)

// step folds once.
func (k *Keeper) step(ctx context.Context) (f *fold, err error) {
	f = &fold{dialect: k.dialect}
	return f, k.withTurn(ctx, func() error {
		f.size, f.chunk, f.open, k.open = k.pace.rows, k.chunk, k.open, nil
		var began time.Time
		err := k.config.DB.Derive(ctx,
			func(tx database.Session) (needed bool, err error) {
				if needed, err = f.read(ctx, tx); needed {
					f.outcome = overtaken // unless it gets to write
				}
				return needed, err
			},
			func(tx database.Session) error { began = time.Now(); return f.write(ctx, tx) })
		switch {
		case err != nil:
			return k.recover(ctx, f, err)
		case f.outcome == committed:
			k.learn(f, time.Since(began))
			k.pace.pause(ctx)
		case f.outcome == again:
			k.chunk = max(k.chunk/4, firstChunk)
		}
		return nil
	})
}

// learn takes a fold that has been committed, and the time for which it wrote.
func (k *Keeper) learn(f *fold, wrote time.Duration) {
	k.open = f.open
	k.pace.record(wrote, f.more && len(f.rows) > 0)
	switch {
	case f.after.stale:
		k.chunk = firstChunk
	case f.chunkRows > 0:
		k.chunk = max(min(4*k.chunk, maxChunk, k.chunk*(maxChunkRows*3/4)/f.chunkRows), firstChunk)
	}
	if f.undatedID != 0 {
		k.warnUndated.Do(func() {
			k.config.Logger.Warn("usage database: an event's created_at is not a time like 2026-10-01T12:30:00Z; "+
				"until it is, sums over a range read the whole table", "id", f.undatedID)
		})
	}
}

// recover takes a fold that has failed, and returns the error that remains.
func (k *Keeper) recover(ctx context.Context, f *fold, err error) error {
	failure := database.Describe(err)
	if failure.Conflict {
		f.outcome = overtaken
		return nil
	}
	k.chunk = max(k.chunk/4, firstChunk)

	// A change whose numbers cannot be added up would block all later ones, the one that mends it
	// included. A build gets stuck on such a row too, but only until it has been mended.
	discard := func() error {
		return k.config.DB.Transact(ctx, func(tx database.Session) error { return tx.Exec(ctx, markStale+"; DELETE FROM usage_changes") })
	}
	switch {
	case failure.Permanent() && f.badChanges:
		f.outcome = again
		return discard()
	case failure.Class == database.RowRefused && f.changes > 0:
		return errors.Join(err, discard())
	default:
		return err
	}
}
