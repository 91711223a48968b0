package dbi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/backlog"
	"github.com/tollgate/tollgate/usagestore/internal/breaker"
	"github.com/tollgate/tollgate/usagestore/internal/commit"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/ledgerdb"
	"github.com/tollgate/tollgate/usagestore/internal/loss"
	"github.com/tollgate/tollgate/usagestore/internal/migrate"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/replay"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
	"github.com/tollgate/tollgate/usagestore/internal/writer"
	"github.com/tollgate/tollgate/usagestore/spool"
)

// ErrClosed is the error of a store that has been closed.
var ErrClosed = usagestore.ErrClosed

// Store is a usage store in SQLite or PostgreSQL. It is safe for concurrent use.
type Store struct {
	config Config

	db        database.Writer
	schema    *migrate.Migrator
	breaker   *breaker.Breaker
	committer *commit.Committer
	backlog   backlog.Backlog
	held      *backlog.Memory // the backlog, or what a spool falls back on
	losses    *loss.Reporter
	writer    *writer.Writer
	replayer  *replay.Replayer
	rollups   *rollup.Keeper
	reader    *Reader

	ledger     *ledgerdb.DB
	ledgerPool database.Pool // nil if the ledger has no connections of its own

	life context.Context // ends during Close, once the queue is empty
	end  context.CancelCauseFunc

	closing     sync.Once
	closed      chan struct{}
	closeErr    error        // set before closed is closed
	lostAtClose atomic.Int64 // events that were still held in memory
}

var (
	_ usagestore.UsageStore = (*Store)(nil)
	_ usagestore.Tracker    = (*Store)(nil)
)

// New returns a store that has not connected yet. Close it when you are done. To check
// a PostgreSQL DSN, it reads the local files that it refers to, such as certificates.
func New(config Config) (*Store, error) {
	s, err := newStore(config)
	if err != nil {
		return nil, fmt.Errorf("dbi: %w", err)
	}
	return s, nil
}

func newStore(config Config) (*Store, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	held := backlog.NewMemory(config.MaxQueued)
	s := &Store{config: config, backlog: held, held: held, closed: make(chan struct{})}
	if config.SpoolDir != "" {
		dir, err := spool.New(config.SpoolDir, config.Logger)
		if err != nil {
			return nil, fmt.Errorf("Config.SpoolDir: %w", err)
		}
		s.backlog = backlog.NewSpool(dir, held, config.Logger)
	}
	s.db, err = config.openWriter()
	if err != nil {
		return nil, err
	}
	s.reader, err = newReader(config, false)
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	s.life, s.end = context.WithCancelCause(context.Background())

	s.losses = loss.NewReporter(config.OnLost, max(config.MaxQueued, defaultMaxQueued), config.Logger)
	s.breaker = breaker.New(s.outageChanged)
	s.schema = migrate.New(migrate.Config{
		DB: s.db, File: config.SchemaFile, Disabled: config.DisableAutoMigrate, Timeout: config.WriteTimeout, Logger: config.Logger,
	})
	s.committer = &commit.Committer{DB: s.db, Schema: s.schema, Breaker: s.breaker, Timeout: config.WriteTimeout}
	s.replayer = replay.New(replay.Config{
		Committer: s.committer, Breaker: s.breaker, Sources: s.backlog.Sources(), Held: held, Lost: s.losses.Report, Logger: config.Logger,
	})
	s.rollups = rollup.NewKeeper(rollup.Config{
		DB: s.db, Migrate: !config.DisableAutoMigrate, Timeout: config.WriteTimeout, Ready: s.takesEvents, Observe: s.observeRollups, Logger: config.Logger,
	})
	s.writer = writer.New(writer.Config{
		Interval: config.FlushInterval, MaxQueued: config.MaxQueued, Timeout: config.WriteTimeout,
		Commit: s.committer.Write, Outage: s.breaker.Allow, Backlog: s.backlog,
		Lost: s.losses.Report, Settled: s.settled, Logger: config.Logger,
	})
	if err := s.openLedger(); err != nil {
		return nil, errors.Join(err, s.Close(context.Background()))
	}
	return s, nil
}

func (s *Store) outageChanged(before, after breaker.State) {
	log := s.config.Logger
	switch {
	case after.Cause == nil:
		log.Info("usage database reachable again", "after", after.Since.Sub(before.Since).Round(time.Millisecond))
	case before.Cause != nil:
	case s.backlog.Durable():
		log.Warn("usage database unreachable: events go to the spool", "spool", s.config.SpoolDir, "cause", after.Cause.Text)
	default:
		log.Warn("usage database unreachable: the meter's events wait in memory, and others are lost", "cause", after.Cause.Text)
	}
	s.replayer.Wake()
}

// takesEvents reports whether the database and the table did so when they were last used.
func (s *Store) takesEvents() bool {
	return s.schema.Prepared() && s.schema.Fault() == nil && s.breaker.Allow() == nil
}

// observeRollups passes on the one error of theirs that concerns the events too.
func (s *Store) observeRollups(err error) {
	if err != nil && database.Describe(err).Class == database.Replaced {
		s.schema.Observe(err)
	}
}

func (s *Store) settled() {
	s.wakeReplay()
	s.rollups.Wake()
}

// wakeReplay has the backlog replayed soon, if there may be one.
func (s *Store) wakeReplay() {
	if s.backlog.Durable() || s.backlog.Size().Held > 0 {
		s.replayer.Wake()
	}
}

// Prepare implements [usagestore.UsageStore]. It runs only the DDL that is missing, holds
// up no writer for longer than a moment, and any number of processes may do so at once.
// With a spool it succeeds while the database is down, applies the schema later, and
// starts to replay.
//
// It waits for an index on a large table for at most [Config.WriteTimeout]. The build then
// goes on in the background, until Close. It does not wait for the rollups to be built.
func (s *Store) Prepare(ctx context.Context) error {
	return whileOpen(ctx, s.life, func(ctx context.Context) error {
		if err := errors.Join(s.schema.CheckScript(), s.backlog.Prepare()); err != nil {
			return err
		}
		err := s.migrate(ctx)
		if err != nil && (!s.backlog.Durable() || migrationFailed(err) || ctx.Err() != nil) {
			return err
		}
		s.settled()
		return nil
	})
}

func (s *Store) migrate(ctx context.Context) error {
	// A schema that was refused may have been mended since, so it gets no backoff here.
	if err := s.breaker.AllowTrial(); err != nil && !migrationFailed(err) {
		return err
	}
	run := s.schema.Start()
	err := run.Writable(ctx)
	if err == nil {
		err = s.schema.Fault()
	}
	if err := s.committer.Observe(ctx, breaker.Read, err); err != nil {
		return err
	}
	s.wakeReplay() // which need not wait for an index to be built
	s.rollups.Install(ctx)
	s.installLedger(ctx)
	return s.schema.AwaitSecondStage(ctx, run)
}

func migrationFailed(err error) bool { return database.Describe(err).Class == database.MigrationFailed }

// Store implements [usagestore.UsageStore]. It ignores the end of ctx. A server that stops
// answering holds it for [Config.WriteTimeout], and later calls not at all.
//
// The event is cleaned first: NUL and invalid UTF-8 become U+FFFD, text is cut to
// 1,024 bytes (RouteURL and ErrorMessage to 4,096), and a number that is not
// finite, is beyond 10^12 or does not fit its column becomes zero, with a note in
// ErrorMessage.
//
// Events that agree in RequestID, CreatedAt, APIKeyID, Model and token counts are one
// event to a retry or a replay.
//
// An error is one of those in package usagestore. It means that the event is lost, unless
// it is [usagestore.ErrOutcomeUnknown]. After Close, events go to the spool if there is one.
func (s *Store) Store(ctx context.Context, event usagestore.Event) (usagestore.Result, error) {
	r := record.New(&event)
	if request, ok := ctx.Value(trackedBy{s}).(backlog.Request); ok {
		r.Tracked = true
		request.Finish(r)
	}
	return s.writer.Store(r)
}

// trackedBy is the context key of a request that a store tracks.
type trackedBy struct{ *Store }

// Track implements [usagestore.Tracker], for the meter.
//
// With a spool, the request is noted on disk about once a second. Without one, or if that
// cannot be written, its event waits out an outage in memory; and while
// [Config.MaxQueued] events wait there, Track fails with [usagestore.ErrQueueFull].
func (s *Store) Track(ctx context.Context, estimate func() usagestore.Event) (tracked context.Context, done func(), err error) {
	request, err := s.backlog.Track(estimate)
	if err != nil {
		return nil, nil, err
	}
	return context.WithValue(ctx, trackedBy{s}, request), request.Done, nil
}

// Flush implements [usagestore.UsageStore]. If ctx ends first, the writing goes on.
// It does not wait for the spool to be replayed.
func (s *Store) Flush(ctx context.Context) (usagestore.FlushResult, error) {
	result, err := s.writer.Flush().Wait(ctx)
	if result.Lost > 0 {
		s.losses.Wait(ctx)
	}
	return result, err
}

// ReplayResult is the outcome of one batch of a replay.
type ReplayResult struct {
	// Replayed counts the rows that were added. Consumed counts the lines that are
	// done with: added, found in the table already, refused or unreadable.
	Replayed, Consumed int
	// Remaining means that the spool has more, beside what other processes hold.
	Remaining bool
}

// ReplaySpool writes up to 500 spooled events in one transaction, skipping those
// that the table has. The store does this by itself; the method is for scripts
// that want to watch it, and for tests. After an error, nothing is lost.
func (s *Store) ReplaySpool(ctx context.Context) (ReplayResult, error) {
	var result replay.Result
	err := whileOpen(ctx, s.life, func(ctx context.Context) (err error) {
		result, err = s.replayer.Batch(ctx)
		return err
	})
	s.losses.Wait(ctx)
	return ReplayResult{Replayed: result.Added, Consumed: result.Consumed, Remaining: result.Remaining}, err
}

// Ping connects, unless the backoff is running, and checks that the server answers, and
// that the table is there with the right to insert into it.
func (s *Store) Ping(ctx context.Context) error {
	return whileOpen(ctx, s.life, func(ctx context.Context) error { return s.committer.Ping(ctx, breaker.Read) })
}

// whileOpen runs fn under a context that also ends with life. If either ends the work, the
// error is its cause.
func whileOpen(ctx, life context.Context, fn func(context.Context) error) error {
	ctx, release := await.Within(ctx, life)
	defer release()
	err := ctx.Err()
	if err == nil {
		err = fn(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Format prints the store without its DSN.
func (s *Store) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.LogValue().String()) }

// LogValue logs the store without its DSN.
func (s *Store) LogValue() slog.Value {
	return slog.StringValue("dbi.Store(" + string(s.config.Backend) + ")")
}
