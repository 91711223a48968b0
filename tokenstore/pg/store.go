package pg

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/internal/backoff"
	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/tokenstore"
)

const maxBackoff = 30 * time.Second

// Store is a token store in PostgreSQL. It is safe for concurrent use.
type Store struct {
	tokenstore.Base

	config Config
	source *pgconnect.Source
	query  string

	lookups *queue
	polls   *barrier
	lease   lease
	counts  counters
	status  atomic.Pointer[status]

	start sync.Once
	life  context.Context
	stop  context.CancelFunc
	done  chan struct{}
}

var _ tokenstore.TokenStore = (*Store)(nil)

// New returns a store that has not begun to connect. To check the DSN, it reads the
// local files that it refers to, such as certificates.
func New(config Config) (*Store, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("pg: %w", err)
	}
	source, err := pgconnect.New(pgconnect.Options{
		DSN: config.DSN, User: config.User, PasswordEnv: config.PasswordEnv, ConnectTimeout: config.ConnectTimeout,
	})
	if err != nil {
		return nil, fmt.Errorf("pg: Config.DSN: %w", err)
	}
	s := &Store{
		config:  config,
		source:  source,
		query:   lookupQuery(config),
		lookups: newQueue(),
		polls:   newBarrier(),
		lease:   lease{origin: time.Now()},
		done:    make(chan struct{}),
	}
	s.Logger = config.Logger
	s.status.Store(&status{since: time.Now()})
	s.life, s.stop = context.WithCancel(context.Background())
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
	s.counts.lookups.Add(1)
	for join := true; ; join = false {
		if err := ctx.Err(); err != nil {
			return tokenstore.Row{}, false, err
		}
		b, joined := s.lookups.add(hash, join && s.lease.valid())
		if err := b.wait(ctx); err != nil {
			return tokenstore.Row{}, false, err
		}
		// A query that was already on its way cannot vouch for a miss: the token
		// may have been issued since, and nobody is notified of that.
		if row := b.rows[hash]; row != nil {
			return *row, true, nil
		} else if !joined {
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
	retry := backoff.Backoff{Max: maxBackoff}
	for {
		session, err := s.connect(s.life)
		if err == nil {
			retry.Reset()
			err = session.serve(s.life)
		}
		s.refuse()
		if s.life.Err() != nil {
			return
		}
		s.reportDown(err)

		select {
		case <-time.After(retry.Fail()):
			s.lookups.open()
			s.polls.open()
		case <-s.life.Done():
			return
		}
	}
}

// refuse fails what is waiting, and all that comes before the next attempt.
func (s *Store) refuse() {
	s.lookups.close()
	s.polls.close()
}

// Format prints the store without its DSN.
func (s *Store) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.LogValue().String()) }

// LogValue logs the store without its DSN.
func (s *Store) LogValue() slog.Value { return slog.StringValue("pg.Store(" + s.config.Relation + ")") }
