package dbi

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/backoff"
)

const maxBackoff = time.Minute

// attempt is a use of the database, by what its result proves.
type attempt int

const (
	reading attempt = iota // a report, a ping or a migration: the server answers
	probing                // a ping of our own, made when there is no write to try
	writing                // the server takes writes
)

// outage is the gate in front of the database. The pool has no backoff of its own.
type outage struct {
	mu      sync.Mutex
	cause   *failure // nil while the database is up
	since   time.Time
	backoff backoff.Backoff

	// A server that is locked or read-only answers pings all along, so only a write
	// can end its outage. A probe that is answered lets the next write try.
	needsWrite, ajar bool
}

func newOutage() *outage {
	return &outage{since: time.Now(), backoff: backoff.Backoff{Max: maxBackoff}}
}

// down returns a failure until the database has been found to be back. That is the
// job of the recovery goroutine, so no live write ever waits for a dead server twice.
func (o *outage) down() *failure {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause == nil || o.ajar {
		return nil
	}
	return o.failure()
}

// backingOff returns a failure until the next attempt is due.
func (o *outage) backingOff() *failure {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.backoff.Remaining() == 0 {
		return nil
	}
	return o.failure()
}

func (o *outage) failure() *failure {
	return &failure{final: true, text: fmt.Sprintf("usage database unreachable (next connect attempt in %.1fs): %s",
		o.backoff.Remaining().Seconds(), o.cause.text)}
}

// fail starts the next wait, and returns the failure as callers see it.
func (o *outage) fail(cause *failure, kind attempt) (f *failure, began bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if began = o.cause == nil; began {
		o.since = time.Now()
	}
	o.cause, o.needsWrite, o.ajar = cause, kind == writing && !cause.final, false
	if o.backoff.Remaining() == 0 { // attempts that overlap fail as one
		o.backoff.Fail()
	}
	return o.failure(), began
}

// succeed returns how long the outage lasted, if this ends one.
func (o *outage) succeed(kind attempt) (lasted time.Duration, ended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.cause == nil:
		return 0, false
	case o.needsWrite && kind != writing:
		o.ajar = o.ajar || kind == probing
		return 0, false
	}
	lasted = time.Since(o.since)
	o.cause, o.since = nil, time.Now()
	o.backoff.Reset()
	return lasted, true
}

func (o *outage) state() (cause *failure, since time.Time, wait time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.cause, o.since, o.backoff.Remaining()
}

// observe learns from the result of an attempt whether the database is up. It
// learns nothing if the caller gave up.
func (s *Store) observe(caller context.Context, kind attempt, f *failure) *failure {
	log := s.config.Logger
	switch {
	case f == nil || !f.transient():
		if lasted, ended := s.outage.succeed(kind); ended {
			log.Info("usage database reachable again", "backend", s.config.Backend, "after", lasted.Round(time.Millisecond))
			s.wakeRecovery()
		}
		return f
	case caller.Err() != nil:
		return f
	}

	seen, began := s.outage.fail(f, kind)
	switch {
	case began && s.spool != nil:
		log.Warn("usage database unreachable: events go to the spool", "backend", s.config.Backend, "spool", s.config.SpoolDir, "cause", f.text)
	case began:
		log.Warn("usage database unreachable: events are lost", "backend", s.config.Backend, "cause", f.text)
	}
	s.wakeRecovery()
	seen.slow = f.slow && !f.final
	return seen
}

// use runs something other than a write: behind the gate, on a prepared schema, and
// with one retry.
func (s *Store) use(ctx context.Context, kind attempt, op func(context.Context) error) error {
	ctx, release, err := s.during(ctx)
	if err != nil {
		return err
	}
	defer release()

	f := s.outage.backingOff()
	if f != nil {
		return f.err()
	}
	if f = s.ensureSchema(ctx); f == nil {
		f = s.retry(ctx, func() *failure {
			f := s.classify(op(ctx))
			if f != nil && ctx.Err() != nil {
				f.final = true // the connections are not to blame
			}
			return f
		})
		if f != nil && f.class != unreachable && kind == reading && ctx.Err() == nil {
			return f.err() // a query that fails is no reason to stop writing
		}
	}
	if f = s.observe(ctx, kind, f); f != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return f.err()
}

// during returns a context that also ends when the store is closed.
func (s *Store) during(ctx context.Context) (_ context.Context, release func(), err error) {
	if s.life.Err() != nil {
		return nil, nil, ErrClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.life, func() { cancel(ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }, nil
}
