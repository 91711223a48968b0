package migrate

import (
	"context"
	"errors"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

const (
	// ddlTimeout leaves time for whatever a user's script does.
	ddlTimeout = 30 * time.Minute
	// lockPause lets writers through between two attempts to lock the table.
	lockPause = 300 * time.Millisecond
)

// errOutdated ends a dry run at its first statement.
var errOutdated = errors.New("the schema is not up to date")

// makeWritable is the first stage of a run. It returns the indexes for the second. If the
// database is replaced meanwhile, it begins again.
func (m *Migrator) makeWritable(ctx context.Context) ([]database.Index, error) {
	for {
		generation := m.currentGeneration()
		indexes, err := m.applyScript(ctx)
		if err != nil {
			return nil, err
		}
		t, err := m.inspect(ctx, !m.config.Disabled)
		if err != nil {
			return nil, err
		}
		stored := m.remember(t, generation)
		if stored {
			return indexes, nil
		}
	}
}

func (m *Migrator) applyScript(ctx context.Context) (indexes []database.Index, err error) {
	s, err := m.script()
	if err != nil || m.config.Disabled {
		return nil, migrationError(err)
	}
	db := m.config.DB

	// A dry run takes no lock and needs no right, and is usually all.
	outdated := false
	err = m.look(ctx, func(ctx context.Context, tx database.Session) (err error) {
		indexes, err = s.apply(ctx, tx, db.Dialect(), func(context.Context, string) error { return errOutdated })
		outdated = errors.Is(err, errOutdated)
		if outdated {
			return nil
		}
		return err
	})
	if err != nil || !outdated {
		return indexes, migrationError(err)
	}

	ctx, cancel := context.WithTimeout(ctx, ddlTimeout)
	defer cancel()
	err = m.whileLockIsBusy(ctx, func() error {
		return db.Alter(ctx, func(tx database.Session) (err error) {
			indexes, err = s.apply(ctx, tx, db.Dialect(), tx.Exec)
			return err
		})
	})
	err = migrationError(err)
	m.Observe(err)
	return indexes, err
}

// look runs fn on a snapshot, with a timeout and one retry.
func (m *Migrator) look(ctx context.Context, fn func(context.Context, database.Session) error) error {
	ctx, cancel := context.WithTimeout(ctx, m.config.Timeout)
	defer cancel()
	return database.Retry(ctx, m.config.DB, func() error {
		err := m.config.DB.Snapshot(ctx, func(tx database.Session) error { return fn(ctx, tx) })
		m.Observe(err)
		return err
	})
}

// whileLockIsBusy repeats DDL that gives up on a lock, for about the timeout.
func (m *Migrator) whileLockIsBusy(ctx context.Context, ddl func() error) error {
	deadline := time.Now().Add(m.config.Timeout)
	for {
		err := ddl()
		if !lockWasBusy(err) || time.Now().After(deadline) || !await.Sleep(ctx, lockPause) {
			return err
		}
	}
}

func lockWasBusy(err error) bool { return err != nil && database.Describe(err).LockBusy }

// inspect reads the table's columns. If upgrade is set, it makes one attempt to add the
// optional ones, whose failure is no error.
func (m *Migrator) inspect(ctx context.Context, upgrade bool) (*table, error) {
	d := m.config.DB.Dialect()
	var present catalog
	read := func(ctx context.Context, tx database.Session) (err error) {
		present, err = list(ctx, tx, d.ListColumns)
		return err
	}
	if err := m.look(ctx, read); err != nil {
		return nil, migrationError(err)
	}
	t := &table{columns: writable(present), fault: faultOf(present), seen: time.Now()}
	if !upgrade || addColumns(ctx, present, d, true, func(context.Context, string) error { return errOutdated }) == nil {
		return t, nil
	}

	ctx, cancel := context.WithTimeout(ctx, m.config.Timeout/2) // writes may be waiting for us
	defer cancel()
	err := m.config.DB.Alter(ctx, func(tx database.Session) error {
		if err := read(ctx, tx); err != nil {
			return err
		}
		if err := addColumns(ctx, present, d, true, tx.Exec); err != nil {
			return err
		}
		return read(ctx, tx)
	})
	switch {
	case err == nil:
		t.columns, t.fault = writable(present), faultOf(present)
	case database.Describe(err).Permanent():
		m.config.Logger.Info("usage database: the table lacks optional columns that this role cannot add, so events go without them", "cause", err)
	default:
		m.Observe(err)
		t.upgradable = true
	}
	return t, nil
}

// finishSlowly is the second stage of a run.
func (m *Migrator) finishSlowly(ctx context.Context, indexes []database.Index) error {
	// If the lock stays busy for longer than this, refresh goes on trying.
	deadline := time.Now().Add(m.config.Timeout)
	for m.upgradable() && time.Now().Before(deadline) && await.Sleep(ctx, lockPause) {
		before := m.table.Load()
		if t, err := m.inspect(ctx, true); err == nil && before != nil {
			m.table.CompareAndSwap(before, t)
		}
	}

	for _, index := range indexes {
		err := m.whileLockIsBusy(ctx, func() error { return m.config.DB.BuildIndex(ctx, index) })
		switch {
		case errors.Is(err, errors.ErrUnsupported):
			m.config.Logger.Warn("usage database: an index is missing, and is left so because building it would block writers; "+
				"run the statement at a quiet time", "statement", index.Create("INDEX", `"`+index.Name+`"`, "usage_events"))
		case err != nil && ctx.Err() == nil:
			m.config.Logger.Warn("usage database: an index cannot be built", "index", index.Name, "cause", err)
			return migrationError(err)
		case err != nil:
			return context.Cause(ctx)
		}
	}
	return nil
}

// migrationError makes sure that no event is blamed for a fault of the schema.
func migrationError(err error) error {
	if err == nil {
		return nil
	}
	e := database.Describe(err)
	if _, classified := errors.AsType[*database.Error](err); !classified || e.Permanent() {
		e.Class, e.Text = database.MigrationFailed, "applying the usage schema: "+e.Text
	}
	e.OutcomeUnknown = false // of the DDL, and not of any event
	return &e
}
