package dbi

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/backoff"
)

const maxBackoff = time.Minute

// outage is the gate in front of the database. The pool has no backoff of its own.
type outage struct {
	mu      sync.Mutex
	cause   *failure // nil while the database is up
	since   time.Time
	backoff backoff.Backoff
}

func newOutage() *outage {
	return &outage{since: time.Now(), backoff: backoff.Backoff{Max: maxBackoff}}
}

// check returns a failure while the backoff runs or, if whole, until the outage ends.
func (o *outage) check(whole bool) *failure {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause == nil || !whole && o.backoff.Remaining() == 0 {
		return nil
	}
	return o.failure()
}

func (o *outage) failure() *failure {
	return &failure{final: true, text: fmt.Sprintf("usage database unreachable (next connect attempt in %.1fs): %s",
		o.backoff.Remaining().Seconds(), o.cause.text)}
}

// fail starts the next wait, and returns the failure as callers see it.
func (o *outage) fail(cause *failure) (f *failure, began bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if began = o.cause == nil; began {
		o.since = time.Now()
	}
	o.cause = cause
	if o.backoff.Remaining() == 0 { // attempts that overlap fail as one
		o.backoff.Fail()
	}
	return o.failure(), began
}

// recover ends the outage, if there is one, and returns how long it lasted. Only a
// write ends that of a server which was answering all along.
func (o *outage) recover(wrote bool) (lasted time.Duration, ended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cause == nil || o.cause.class == notNow && !wrote {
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
func (s *Store) observe(caller context.Context, f *failure, wrote bool) *failure {
	log := s.config.Logger
	switch {
	case f == nil || !f.transient():
		if lasted, ended := s.outage.recover(wrote); ended {
			log.Info("usage database reachable again", "backend", s.config.Backend, "after", lasted.Round(time.Millisecond))
			s.wakeReplayer()
		}
		return f
	case caller.Err() != nil:
		return f
	}

	seen, began := s.outage.fail(f)
	switch {
	case began && s.spool != nil:
		log.Warn("usage database unreachable: events go to the spool", "backend", s.config.Backend, "spool", s.config.SpoolDir, "cause", f.text)
	case began:
		log.Warn("usage database unreachable: events are lost", "backend", s.config.Backend, "cause", f.text)
	}
	s.wakeReplayer()
	return seen
}

// use runs something other than a write: behind the gate, on a prepared schema, and
// with one retry.
func (s *Store) use(ctx context.Context, op func(context.Context) error) error {
	ctx, release, err := s.during(ctx)
	if err != nil {
		return err
	}
	defer release()

	f := s.outage.check(false)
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
		if f != nil && f.class != unreachable {
			return f.err() // a query that fails is no reason to stop writing
		}
	}
	if f = s.observe(ctx, f, false); f != nil && ctx.Err() != nil {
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
