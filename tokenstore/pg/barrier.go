package pg

import (
	"context"
	"sync"

	"github.com/tollgate/tollgate/tokenstore"
)

// barrier gathers the callers of Poll, who wait for the next heartbeat.
type barrier struct {
	mu      sync.Mutex
	closed  bool
	waiting *outcome
	wake    context.CancelFunc // ends the listener's pause between heartbeats
}

func newBarrier() *barrier { return &barrier{wake: func() {}} }

func (b *barrier) add() *outcome {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return unavailable.outcome
	}
	if b.waiting == nil {
		b.waiting = newOutcome()
		b.wake()
	}
	return b.waiting
}

// take returns the polls that the coming heartbeat must finish. The next poll to
// arrive calls wake.
func (b *barrier) take(wake context.CancelFunc) *outcome {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.waiting
	b.waiting, b.wake = nil, wake
	if taken == nil {
		return newOutcome()
	}
	return taken
}

func (b *barrier) open() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = false
}

func (b *barrier) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting != nil {
		b.waiting.finish(tokenstore.ErrUnavailable)
	}
	b.closed, b.waiting = true, nil
}
