package pg

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/backoff"
	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/tokenstore"
)

// retryInterval is the longest that a store leaves a database untried in an outage.
const retryInterval = time.Second

// Store is a token store in PostgreSQL. It is safe for concurrent use.
type Store struct {
	tokenstore.Base

	config Config
	source *pgconnect.Source

	lookups *queue
	polls   *barrier
	lease   lease
	counts  counters
	health  health

	start sync.Once
	ctx   context.Context // ends on Close
	stop  context.CancelFunc
	done  chan struct{}
}

var _ tokenstore.TokenStore = (*Store)(nil)

// New returns a store that has not begun to connect. To check the DSN, it reads the
// local files that it refers to, such as certificates.
func New(config Config) (*Store, error) {
	config, source, err := config.open()
	if err != nil {
		return nil, err
	}
	s := &Store{
		config:  config,
		source:  source,
		lookups: newQueue(),
		polls:   newBarrier(),
		lease:   lease{origin: time.Now()},
		done:    make(chan struct{}),
	}
	s.Logger = config.Logger
	s.health.since = time.Now()
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Start implements [tokenstore.TokenStore].
func (s *Store) Start() { s.start.Do(func() { go s.run() }) }

// Available implements [tokenstore.TokenStore]. It checks the heartbeat's lease
// against the clock, so it is right even if this process has been stalled.
func (s *Store) Available() bool { return s.lease.valid() }

// Lookup implements [tokenstore.TokenStore]. It waits for a connection attempt
// that is running, and fails at once between attempts, or when 10,000 other hashes
// are waiting. Cancelling ctx affects no other lookup.
func (s *Store) Lookup(ctx context.Context, hash tokenstore.Hash) (tokenstore.Row, bool, error) {
	s.Start()
	for join := true; ; join = false {
		if err := ctx.Err(); err != nil {
			return tokenstore.Row{}, false, err
		}
		b, joined := s.lookups.add(hash, join && s.lease.valid())
		if join { // the first try
			s.counts.lookups.Add(1)
		}
		if err := b.wait(ctx); err != nil {
			return tokenstore.Row{}, false, err
		}
		if row := b.rows[hash]; row != nil {
			return *row, true, nil
		}
		// The miss of a query that was sent before this call proves nothing: the
		// token may have been issued since, which sends no notification.
		if !joined {
			return tokenstore.Row{}, false, nil
		}
	}
}

// Poll implements [tokenstore.TokenStore]. It costs a round trip, and waits or
// fails as Lookup does.
func (s *Store) Poll(ctx context.Context) error {
	s.Start()
	return s.polls.add().wait(ctx)
}

// Close ends the connections and waits for the store's goroutines. The store is
// unavailable from then on. Close can be repeated, and always returns nil.
func (s *Store) Close() error {
	s.stop()
	s.start.Do(func() {
		s.refuse()
		close(s.done)
	})
	<-s.done
	return nil
}

// run owns the connections, one session after another.
func (s *Store) run() {
	defer close(s.done)
	for inOutage := false; ; inOutage = true {
		began := time.Now()
		session, err := s.connect(s.ctx, inOutage)
		if err == nil {
			session.serve(s.ctx)
			began = time.Now()
		} else {
			s.counts.failedConnects.Add(1)
			s.markDown(err)
		}

		select {
		case <-time.After(backoff.Jittered(retryInterval, time.Since(began))):
			s.lookups.open()
			s.polls.open()
		case <-s.ctx.Done():
			return
		}
	}
}

// markDown makes the store unavailable. The cause is recorded first, so that
// whoever finds the store down also finds the reason.
func (s *Store) markDown(err error) {
	closed := s.ctx.Err() != nil
	cause := "the store is closed"
	if !closed {
		cause = s.source.Describe(err)
	}
	outageBegins := s.health.setDown(cause)
	s.lease.end()
	s.refuse()
	if outageBegins && !closed {
		s.Logger.Warn("token store unavailable", "cause", cause)
	}
}

// refuse fails the lookups and polls that are waiting, and all that come before
// the next attempt to connect.
func (s *Store) refuse() {
	s.lookups.close()
	s.polls.close()
}

// Format prints the store without its DSN.
func (s *Store) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.LogValue().String()) }

// LogValue logs the store without its DSN.
func (s *Store) LogValue() slog.Value { return slog.StringValue("pg.Store(" + s.config.Relation + ")") }
