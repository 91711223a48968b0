package migrate

import (
	"context"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// refreshInterval is the least time between two looks at a table that lacks an optional column.
const refreshInterval = 10 * time.Second

// table is what a look at the catalog has found.
type table struct {
	columns record.Columns
	seen    time.Time
	// upgradable means that adding the optional columns may yet succeed.
	upgradable bool
	// fault is why the table takes no events, or nil. While it is set, columns means nothing.
	fault error
}

// Prepared reports whether a run has finished its first stage on this database.
func (m *Migrator) Prepared() bool { return m.table.Load() != nil }

// Fault returns why the table took no events when it was last used or looked at, or nil.
func (m *Migrator) Fault() error {
	if t := m.table.Load(); t != nil {
		return t.fault
	}
	return nil
}

// Columns returns those that an insert can name. At first use it waits for a run, and
// while the table has a fault it reads the catalog each time.
func (m *Migrator) Columns(ctx context.Context) (record.Columns, error) {
	t := m.table.Load()
	if t == nil || t.fault != nil {
		return m.Check(ctx)
	}
	if len(t.columns.Columns) < len(record.AllColumns.Columns) {
		m.refresh(t)
	}
	return t.columns, nil
}

// Check is Columns that always asks the database.
func (m *Migrator) Check(ctx context.Context) (record.Columns, error) {
	if known := m.table.Load(); known != nil {
		fresh, err := m.inspect(ctx, false)
		if err != nil {
			return nil, err
		}
		fresh.seen, fresh.upgradable = known.seen, known.upgradable // these are for refresh
		m.table.CompareAndSwap(known, fresh)
		if m.Prepared() { // else the look has found a new database
			return fresh.columns, fresh.fault
		}
	}

	if err := m.Start().Writable(ctx); err != nil {
		return nil, m.describeWait(ctx, err)
	}
	t := m.table.Load()
	if t == nil { // the database has been replaced since that run's first stage
		return nil, &database.Error{Class: database.Transient, Text: "the usage schema is being applied"}
	}
	return t.columns, t.fault
}

// describeWait classifies the error of a caller who has given up on a run.
func (m *Migrator) describeWait(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return database.NewError(database.ConnectionLost, ctx.Err(), "preparing the schema: "+err.Error(), m.config.Timeout)
}

// refresh looks at the columns again in the background, unless it has done so lately.
func (m *Migrator) refresh(t *table) {
	if time.Since(t.seen) < refreshInterval {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refreshing || m.running != nil || m.life.Err() != nil {
		return
	}
	m.refreshing = true
	m.workers.Go(func() {
		fresh, err := m.inspect(m.life, t.upgradable)
		if err != nil { // an outage, which the writes will report
			fresh = &table{columns: t.columns, seen: time.Now(), upgradable: t.upgradable}
		}
		m.table.CompareAndSwap(t, fresh)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.refreshing = false
	})
}

// Observe takes the result of a use of the database, which may show that what the migrator
// knows is out of date.
func (m *Migrator) Observe(err error) {
	if err == nil {
		return
	}
	switch database.Describe(err).Class {
	case database.Replaced:
		m.forget()
	case database.TableUnusable:
		if known := m.table.Load(); known != nil {
			faulty := *known
			faulty.fault = err
			m.table.CompareAndSwap(known, &faulty)
		}
	default:
	}
}

// forget makes the next use a first use, because the database is a new one.
func (m *Migrator) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.generation++
	m.table.Store(nil)
}

func (m *Migrator) currentGeneration() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.generation
}

// remember stores t, unless the database that it describes has been replaced.
func (m *Migrator) remember(t *table, generation int) (stored bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if generation != m.generation {
		return false
	}
	m.table.Store(t)
	return true
}
