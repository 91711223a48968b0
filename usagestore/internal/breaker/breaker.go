// Package breaker is the circuit breaker in front of the usage database. While it is
// open, nothing waits for a server that is known to be down.
package breaker

import (
	"fmt"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/backoff"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

const maxBackoff = time.Minute

// Attempt is a use of the database, by what its success proves.
type Attempt int

// The attempts. A server that is locked or read-only answers pings all along, so only a
// write can end an outage in which it refused one.
const (
	Read  Attempt = iota // a ping or a migration or, for a reader's own breaker, a report
	Probe                // a ping in the background, whose success lets writes try again
	Write
)

// State is a snapshot of a breaker.
type State struct {
	// Since is when the last outage began or ended.
	Since time.Time
	// Cause is that of the current outage, or nil.
	Cause *database.Error
}

// Breaker is safe for concurrent use.
type Breaker struct {
	onChange func(before, after State)

	mu         sync.Mutex
	state      State
	backoff    backoff.Backoff
	needsWrite bool // only a write can end the outage
	halfOpen   bool // writes may try, although the outage has not ended
}

// New returns a closed breaker. It calls onChange, without holding a lock, after each
// failure and when an outage ends.
func New(onChange func(before, after State)) *Breaker {
	return &Breaker{onChange: onChange, state: State{Since: time.Now()}, backoff: backoff.Backoff{Max: maxBackoff}}
}

// State returns the current state.
func (b *Breaker) State() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

// Allow fails while the breaker is open. It is for live writes, which leave it to a probe
// to find the database again, so that none waits for a dead server twice.
func (b *Breaker) Allow() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state.Cause == nil || b.halfOpen {
		return nil
	}
	return b.outage()
}

// AllowTrial fails until the backoff has run out. It is for all but live writes.
func (b *Breaker) AllowTrial() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.backoff.Remaining() == 0 {
		return nil
	}
	return b.outage()
}

// Backoff returns the time until the next trial is due.
func (b *Breaker) Backoff() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.backoff.Remaining()
}

// outage returns the cause as callers see it. b.mu is held.
func (b *Breaker) outage() *database.Error {
	e := *b.state.Cause
	e.OutcomeUnknown = false // that was true of another write
	if e.Class != database.TableUnusable {
		e.Text = fmt.Sprintf("usage database unreachable (next connect attempt in %.1fs): %s", b.backoff.Remaining().Seconds(), e.Text)
	}
	return &e
}

// Fail records a failed attempt, and returns its cause as callers should see it.
func (b *Breaker) Fail(attempt Attempt, cause database.Error) error {
	b.mu.Lock()
	before := b.state
	b.state = State{Since: before.Since, Cause: &cause}
	if before.Cause == nil {
		b.state.Since = time.Now()
	}
	b.needsWrite = attempt == Write && cause.Class != database.ConnectFailed
	// A server that lacks the table says so at once, so every write may as well try.
	b.halfOpen = cause.Class == database.TableUnusable
	switch {
	case b.halfOpen:
		b.backoff.Reset()
	case b.backoff.Remaining() == 0: // attempts that overlap fail as one
		b.backoff.Fail()
	}
	after, err := b.state, b.outage()
	b.mu.Unlock()

	b.onChange(before, after)
	return err
}

// Succeed records an attempt that the database has answered.
func (b *Breaker) Succeed(attempt Attempt) {
	if before, after := b.succeed(attempt); before.Cause != nil && after.Cause == nil {
		b.onChange(before, after)
	}
}

func (b *Breaker) succeed(attempt Attempt) (before, after State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before = b.state
	switch {
	case before.Cause == nil:
	case b.needsWrite && attempt != Write:
		b.halfOpen = b.halfOpen || attempt == Probe
	default:
		b.state = State{Since: time.Now()}
		b.backoff.Reset()
	}
	return before, b.state
}
