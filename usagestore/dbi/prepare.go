package dbi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// migrationTimeout leaves time to build an index on a large table.
const migrationTimeout = 30 * time.Minute

// migrator shares one run of the migration among all who need it. The run belongs
// to the store, so a write that cannot wait for it does not undo it.
type migrator struct {
	applied atomic.Bool

	mu      sync.Mutex
	running *migration
}

type migration struct {
	done    chan struct{}
	failure *failure
}

// Prepare implements [usagestore.UsageStore]. It runs only the DDL that is missing,
// and any number of processes may do so at once. With a spool it succeeds while
// the database is down, applies the schema later, and starts to replay.
func (s *Store) Prepare(ctx context.Context) error {
	ctx, release, err := s.during(ctx)
	if err != nil {
		return err
	}
	defer release()

	if _, err := s.schemaText(); err != nil {
		return err
	}
	if s.spool != nil {
		if err := s.spool.Create(); err != nil {
			return fmt.Errorf("usage spool: %w", err)
		}
	}
	f := s.outage.backingOff()
	if f == nil {
		f = s.observe(ctx, reading, s.migrate(ctx))
	}
	switch {
	case f != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case f != nil && (s.spool == nil || !f.transient()):
		return f.err()
	}
	s.wakeReplay()
	return nil
}

// ensureSchema is the Prepare of a first use.
func (s *Store) ensureSchema(ctx context.Context) *failure {
	if s.schema.applied.Load() || s.config.DisableAutoMigrate {
		return nil
	}
	f := s.migrate(ctx)
	if f != nil && !f.transient() { // no fault of the events, which should wait for a repair
		return &failure{class: notNow, text: f.text}
	}
	return f
}

func (s *Store) migrate(ctx context.Context) *failure {
	run := s.startMigration()
	if run == nil {
		return &failure{text: ErrClosed.Error()}
	}
	if err := wait(ctx, run.done); err != nil {
		return s.classify(fmt.Errorf("preparing the schema: %w", err))
	}
	return run.failure
}

func (s *Store) startMigration() *migration {
	m := &s.schema
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running != nil {
		return m.running
	}
	run := &migration{done: make(chan struct{})}
	if s.workers.start(func() {
		defer close(run.done)
		run.failure = s.runMigration(s.life)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.running = nil
		if run.failure == nil {
			m.applied.Store(true)
		}
	}) {
		m.running = run
	}
	return m.running
}

var errOutdated = errors.New("the schema is not up to date")

func (s *Store) runMigration(life context.Context) *failure {
	text, err := s.schemaText()
	if err != nil {
		return &failure{class: tableRefused, text: err.Error()}
	}
	schema := parseSchema(text)

	// A look at the catalog takes no lock and needs no right, and is usually all.
	ctx, cancel := context.WithTimeout(life, s.config.WriteTimeout)
	defer cancel()
	outdated := false
	f := s.retry(ctx, func() *failure {
		err := s.db.ping(ctx)
		if err == nil && !s.config.DisableAutoMigrate {
			err = s.db.read(ctx, func(tx session) error {
				return schema.apply(ctx, tx, s.db.dialect(), func(context.Context, string) error { return errOutdated })
			})
		}
		if outdated = errors.Is(err, errOutdated); outdated {
			return nil
		}
		return s.classify(err)
	})
	if !outdated {
		return f
	}

	ctx, cancel = context.WithTimeout(life, migrationTimeout)
	defer cancel()
	err = s.db.alter(ctx, func(tx session) error { return schema.apply(ctx, tx, s.db.dialect(), tx.exec) })
	if err != nil {
		return s.classify(fmt.Errorf("applying the usage schema: %w", err))
	}
	return nil
}

func (s *Store) schemaText() (string, error) {
	if s.config.SchemaFile == "" || s.config.DisableAutoMigrate {
		return s.db.dialect().schema, nil
	}
	text, err := os.ReadFile(s.config.SchemaFile)
	if err != nil {
		return "", fmt.Errorf("reading Config.SchemaFile: %w", err)
	}
	return string(text), nil
}
