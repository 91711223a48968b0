package rollup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// refusalInterval is how long a script that was turned down is not tried again.
const refusalInterval = 10 * time.Minute

// complete is a setup to which the script has nothing to add.
const complete = database.Installed | database.Watched | database.WatchesEmpty

func (k *Keeper) setup(ctx context.Context) (setup database.Setup, err error) {
	ctx, cancel := context.WithTimeout(ctx, k.config.Timeout)
	defer cancel()
	err = database.Retry(ctx, k.config.DB, func() error {
		err := k.config.DB.Snapshot(ctx, func(tx database.Session) error {
			s, err := readIfInstalled(ctx, tx, k.dialect)
			setup = s.Setup
			return err
		})
		k.config.Observe(err)
		return err
	})
	return setup, err
}

// Install makes one attempt to create what is missing, if the keeper may. It waits for no lock
// for longer than a moment, and the background tries again.
func (k *Keeper) Install(ctx context.Context) {
	if !k.config.Migrate {
		return
	}
	if setup, err := k.setup(ctx); err == nil {
		k.tryInstall(ctx, setup)
	}
}

func (k *Keeper) tryInstall(ctx context.Context, setup database.Setup) {
	if !k.config.Migrate || setup.Has(complete) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, k.config.Timeout)
	defer cancel()
	_ = k.withTurn(ctx, func() error {
		if !k.refusedAt.IsZero() && time.Since(k.refusedAt) < refusalInterval {
			return nil
		}
		return k.install(ctx)
	})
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
			k.config.Logger.Info("usage database: this role cannot set the rollups up, so sums may read the whole table", "cause", err)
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
		case err != nil:
			return err
		case s.Has(want):
			k.tryInstall(ctx, s)
			return nil
		case s.Has(database.Installed | want&database.Watched):
			return errors.New("this role lacks a right on the rollups: the script usage_rollups.postgresql.sql lists them")
		case !k.config.Migrate:
			return errors.New("the rollups are not set up, and Config.DisableAutoMigrate is set: apply the script usage_rollups")
		case time.Now().After(deadline):
			return errors.New("the rollups cannot be set up: usage_events stays locked, has a trigger disabled, or is a logical replica")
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
