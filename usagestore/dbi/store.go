package dbi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/spool"
)

// ErrClosed is the error of a store that has been closed.
var ErrClosed = errors.New("usage store closed")

// Store is a usage store in SQLite or PostgreSQL. It is safe for concurrent use.
type Store struct {
	config Config
	db     backend
	spool  *spool.Dir // nil without SpoolDir

	queue    *queue
	outage   *outage
	schema   migrator
	recovery *recovery
	replayer *replayer // nil without SpoolDir
	losses   tasks     // calls of OnLost
	counts   counters

	spoolWarning throttle

	// life ends during Close, once the queue is empty. Then Close waits for workers.
	life    context.Context
	end     context.CancelFunc
	workers tasks

	closing  sync.Once
	closed   chan struct{}
	closeErr error // set before closed is closed
}

var _ usagestore.UsageStore = (*Store)(nil)

// New returns a store that has not connected yet. Close it when you are done. To check
// a PostgreSQL DSN, it reads the local files that it refers to, such as certificates.
func New(config Config) (*Store, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("dbi: %w", err)
	}
	s := &Store{config: config, outage: newOutage(), recovery: newRecovery(), closed: make(chan struct{})}
	if config.SpoolDir != "" {
		if s.spool, err = spool.New(config.SpoolDir, config.Logger); err != nil {
			return nil, fmt.Errorf("dbi: Config.SpoolDir: %w", err)
		}
		s.replayer = newReplayer(s.spool)
	}
	if config.Backend == SQLite {
		s.db, err = newSQLite(config)
	} else {
		s.db, err = newPostgres(config)
	}
	if err != nil {
		return nil, fmt.Errorf("dbi: %w", err)
	}
	s.queue = newQueue(config, s.spool, s.drain)
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// Store implements [usagestore.UsageStore]. It ignores ctx. A server that stops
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
// An error means that the event is lost, unless it is
// [usagestore.ErrOutcomeUnknown]. After Close, events go to the spool if there is one.
func (s *Store) Store(_ context.Context, event usagestore.Event) (usagestore.Result, error) {
	r := newRecord(&event)
	result := usagestore.Result{RequestID: r.event.RequestID}

	if s.config.FlushInterval > 0 {
		switch err := s.enqueue(r); {
		case err == nil:
			result.Queued = true
			return result, nil
		case s.spool == nil:
			s.counts.lost.Add(1)
			return result, err
		case !errors.Is(err, ErrClosed) && s.spoolWarning.due():
			s.config.Logger.Error("usage spool: events cannot be queued safely, so each waits for its commit", "error", err)
		}
	}

	if err := s.writeNow(r); err != nil {
		r.failure = &failure{text: err.Error()}
		s.settle([]*record{r}, nil)
		if s.spool == nil {
			return result, err
		}
	}
	result.ID, result.Spooled = r.id, r.spooled
	return result, r.lost
}

// enqueue is the write-behind path.
func (s *Store) enqueue(r *record) error {
	var timeout <-chan time.Time
	for {
		room, err := s.queue.addBehind(r)
		if room == nil {
			return err
		}
		if timeout == nil {
			timeout = time.After(s.config.WriteTimeout)
		}
		select {
		case <-room:
			if f := s.outage.down(); f != nil {
				return f.err() // room was made by losing events
			}
		case <-timeout:
			return fmt.Errorf("usage queue still full after %v (MaxQueued is %d)", s.config.WriteTimeout, s.config.MaxQueued)
		}
	}
}

// writeNow is the synchronous path. A caller who finds no write under way does the
// writing, which spares a lone caller two goroutine switches.
func (s *Store) writeNow(r *record) error {
	b, first, err := s.queue.addAwaited(r)
	if err != nil {
		return err
	}
	if first {
		s.writeBatch(s.queue.take())
		s.queue.handOver()
	}
	<-b.settled
	return nil
}

// Ping connects, unless the backoff is running, and checks that the server answers.
func (s *Store) Ping(ctx context.Context) error { return s.use(ctx, reading, s.ping) }

func (s *Store) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.WriteTimeout)
	defer cancel()
	return s.db.ping(ctx)
}

// Format prints the store without its DSN.
func (s *Store) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.LogValue().String()) }

// LogValue logs the store without its DSN.
func (s *Store) LogValue() slog.Value {
	return slog.StringValue("dbi.Store(" + string(s.config.Backend) + ")")
}
