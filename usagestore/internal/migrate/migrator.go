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
)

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
	generation int // how often the database has been replaced
}

// Run is one run of the migration.
type Run struct {
	writable, finished stage
	logSlow            sync.Once
}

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

// Writable waits for the first stage. If that has left the table unable to take events,
// [Migrator.Fault] says why.
func (r *Run) Writable(ctx context.Context) error { return r.writable.wait(ctx) }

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
	run := &Run{writable: stage{done: make(chan struct{})}, finished: stage{done: make(chan struct{})}}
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

// AwaitSecondStage waits for the end of run, but for no longer than the timeout: an index
// build lasts as long as any older transaction on the server does.
func (m *Migrator) AwaitSecondStage(ctx context.Context, run *Run) error {
	select {
	case <-run.finished.done:
	case <-ctx.Done():
	case <-time.After(m.config.Timeout):
		run.logSlow.Do(func() {
			m.config.Logger.Info("usage database: adding an index or an optional column takes long, and goes on in the background")
		})
		return nil
	}
	return run.finished.wait(ctx)
}

func (m *Migrator) upgradable() bool {
	t := m.table.Load()
	return t != nil && t.upgradable
}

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
