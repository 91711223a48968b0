package limit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// ErrClosed is the error of a limiter that has been closed.
var ErrClosed = errors.New("limiter closed")

// Limiter admits requests within their limits. It is safe for concurrent use.
type Limiter struct {
	ledger   protocol.Ledger
	log      *slog.Logger
	book     *book
	notifier *notifier

	starting sync.Once
	life     context.Context // ends during Close, once the leases have gone back
	end      context.CancelCauseFunc
	workers  sync.WaitGroup

	closing  sync.Once
	closed   chan struct{}
	closeErr error // set before closed is closed
}

// New returns a limiter that has not used its ledger yet. Close it when you are done.
func New(config Config) (*Limiter, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("limit: %w", err)
	}
	l := &Limiter{ledger: config.Ledger, log: config.Logger, closed: make(chan struct{})}
	l.notifier = &notifier{ledger: l.ledger, call: config.OnThreshold, log: l.log, queue: make(chan alert, maxAlerts)}
	l.book = newBook(bookConfig{
		holder: rand.Text(), failOpen: config.FailOpen, now: time.Now, barrier: l.ledger.Barrier,
		thresholds: config.Thresholds, alert: l.notifier.offer,
	})
	l.life, l.end = context.WithCancelCause(context.Background())
	return l, nil
}

// Prepare brings the ledger's schema up to date, and loads the limits. The first request does so if
// nobody has. After an error the limiter keeps trying, so a proxy may log it and go on.
func (l *Limiter) Prepare(ctx context.Context) error {
	l.start()
	if err := l.sync(ctx); err != nil {
		return fmt.Errorf("limit: %w", err)
	}
	return nil
}

// Admit holds the worst case of a request under every limit that binds it, or under none. The hold
// is nil if no limit binds. It waits for the ledger only if the limiter's leases do not cover the
// request. An error is a [*Refusal], or the cause of the end of ctx.
func (l *Limiter) Admit(ctx context.Context, request Request) (*Hold, error) {
	v, w := l.book.admit(&request)
	if w != nil {
		l.start()
		if err := await.Closed(ctx, w.answered); err != nil {
			l.book.abandon(w)
			return nil, err
		}
		v = w.verdict
	}
	if v.refusal != nil {
		return nil, v.refusal
	}
	return v.hold, nil
}

// Binds reports whether a limit may bind a key id, without I/O. If not, its requests need no Admit.
func (l *Limiter) Binds(keyID string) bool { return l.book.binds(keyID) }

func (l *Limiter) start() {
	l.starting.Do(func() {
		l.workers.Go(l.exchangeAll)
		l.workers.Go(l.sweepAll)
		l.workers.Go(func() { l.notifier.run(l.life) })
	})
}

// sync waits for an exchange that begins after now, and returns the error of the ledger, if any.
func (l *Limiter) sync(ctx context.Context) error {
	ctx, release := await.Within(ctx, l.life)
	defer release()
	if err := await.Closed(ctx, l.book.sync()); err != nil {
		return err
	}
	return l.book.outage()
}

// exchangeAll is the one goroutine that talks to the ledger about leases.
func (l *Limiter) exchangeAll() {
	for l.life.Err() == nil {
		x, wait := l.book.next()
		if x != nil {
			l.exchange(x)
			continue
		}
		select {
		case <-l.book.wake:
		case <-time.After(wait):
		case <-l.life.Done():
		}
	}
}

func (l *Limiter) exchange(x *exchange) {
	wasDown := l.book.outage() != nil
	reply, err := l.ledger.Exchange(l.life, &x.Batch)
	if err != nil {
		l.book.fail(x, err)
		if !wasDown && l.book.outage() != nil && l.life.Err() == nil {
			l.log.Warn("limit ledger unreachable: requests go on while their leases last", "fail_open", l.book.failOpen, "cause", err)
		}
		return
	}
	if wasDown {
		l.log.Info("limit ledger reachable again")
	}
	for _, r := range l.book.succeed(x, reply) {
		l.log.Error("limit: "+r.problem, "key_id", r.KeyID, "model", r.Model, "unit", r.Unit, "per", r.Per)
	}
}

// sweepAll lets the leases of dead processes run out.
func (l *Limiter) sweepAll() {
	failing := false
	for await.Sleep(l.life, protocol.SweepInterval) {
		if l.book.outage() != nil {
			continue
		}
		err := l.ledger.Sweep(l.life)
		if err != nil && !failing && l.life.Err() == nil && l.book.outage() == nil {
			l.log.Warn("limit ledger: expired leases cannot be swept", "cause", err)
		}
		failing = err != nil
	}
}
