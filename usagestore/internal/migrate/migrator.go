// Package migrate brings the usage table up to date without blocking its writers, and
// knows which columns it has.
//
// A run has two stages. The first makes the table able to take events, and writes wait
// for it. The second does what can be slow: indexes on a large table, and optional
// columns whose lock was busy.
package migrate

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// refreshInterval is the least time between two looks at a table that lacks a column.
const refreshInterval = 10 * time.Second

// Config configures a [Migrator].
type Config struct {
	DB database.Writer
	// File replaces the shipped schema, unless it is empty.
	File string
	// Disabled means that the table is only looked at.
	Disabled bool
	// Timeout bounds a look at the catalog, and the retries while a lock is busy.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Migrator shares one run among all who need it. The run belongs to the migrator, so a
// caller who cannot wait for it does not undo it.
type Migrator struct {
	config Config
	table  atomic.Pointer[table] // nil until a run has finished its first stage

	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	mu         sync.Mutex
	running    *Run
	refreshing bool
}

// table is what a look at the catalog has found.
type table struct {
	columns record.Columns
	seen    time.Time
	// upgradable means that adding the optional columns may yet succeed.
	upgradable bool
}

// Run is one run of the migration.
type Run struct{ writable, finished stage }

type stage struct {
	done chan struct{}
	err  error // set before done is closed
}

func (s *stage) finish(err error) {
	s.err = err
	close(s.done)
}

func (s *stage) wait(ctx context.Context) error {
	if err := await.Closed(ctx, s.done); err != nil {
		return err
	}
	return s.err
}

// Writable waits until the table can take events.
func (r *Run) Writable(ctx context.Context) error { return r.writable.wait(ctx) }

// Finished waits for the end of the run.
func (r *Run) Finished(ctx context.Context) error { return r.finished.wait(ctx) }

// New returns a migrator that has not run yet.
func New(config Config) *Migrator {
	m := &Migrator{config: config}
	m.life, m.end = context.WithCancelCause(context.Background())
	return m
}

// Start begins a run, unless one is under way, and returns it.
func (m *Migrator) Start() *Run {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running != nil {
		return m.running
	}
	run := &Run{stage{done: make(chan struct{})}, stage{done: make(chan struct{})}}
	if m.life.Err() != nil {
		run.writable.finish(usagestore.ErrClosed)
		run.finished.finish(usagestore.ErrClosed)
		return run
	}
	m.running = run
	m.workers.Go(func() { m.run(run) })
	return run
}

func (m *Migrator) run(run *Run) {
	indexes, err := m.makeWritable(m.life)
	slow := err == nil && (len(indexes) > 0 || m.upgradable())
	if slow {
		run.writable.finish(nil)
		err = m.finishSlowly(m.life, indexes)
	}

	m.mu.Lock()
	m.running = nil // first, so that whoever hears of a failure can try again
	m.mu.Unlock()
	if !slow {
		run.writable.finish(err)
	}
	run.finished.finish(err)
}

func (m *Migrator) upgradable() bool {
	t := m.table.Load()
	return t != nil && t.upgradable
}

// Prepared reports whether a run has found or made the table writable.
func (m *Migrator) Prepared() bool { return m.table.Load() != nil }

// Columns returns those that an insert can name. At first use it waits for a run.
func (m *Migrator) Columns(ctx context.Context) (record.Columns, error) {
	t := m.table.Load()
	if t == nil {
		if err := m.Start().Writable(ctx); err != nil {
			return nil, m.describeWait(ctx, err)
		}
		if t = m.table.Load(); t == nil { // Forget was called since that run began
			return nil, &database.Error{Class: database.Transient, Text: "the usage schema is being applied"}
		}
	}
	if len(t.columns.Columns) < len(record.AllColumns.Columns) {
		m.Refresh()
	}
	return t.columns, nil
}

// describeWait classifies the error of a caller who has given up on a run.
func (m *Migrator) describeWait(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	return database.NewError(database.ConnectionLost, ctx.Err(), "preparing the schema: "+err.Error(), m.config.Timeout)
}

// Refresh looks at the columns again in the background, unless it has done so lately.
func (m *Migrator) Refresh() {
	t := m.table.Load()
	if t == nil || time.Since(t.seen) < refreshInterval {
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
			fresh = &table{t.columns, time.Now(), t.upgradable}
		}
		m.table.CompareAndSwap(t, fresh)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.refreshing = false
	})
}

// Forget makes the next use a first use, because the database is a new one.
func (m *Migrator) Forget() { m.table.Store(nil) }

// Close ends what is running, and waits for it.
func (m *Migrator) Close() {
	m.mu.Lock()
	m.end(usagestore.ErrClosed)
	m.mu.Unlock()
	m.workers.Wait()
}

// CheckScript fails if the schema file cannot be read.
func (m *Migrator) CheckScript() error {
	_, err := m.script()
	return err
}

func (m *Migrator) script() (script, error) {
	if m.config.Disabled {
		return script{}, nil
	}
	if m.config.File == "" {
		shipped := parseScript(m.config.DB.Dialect().Schema)
		// Its columns are optional, and must not fail the first stage.
		shipped.rest = slices.DeleteFunc(shipped.rest, func(s statement) bool { return s.column != "" })
		return shipped, nil
	}
	text, err := os.ReadFile(m.config.File)
	if err != nil {
		return script{}, fmt.Errorf("reading Config.SchemaFile: %w", err)
	}
	return parseScript(string(text)), nil
}
