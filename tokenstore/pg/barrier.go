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
	hurry   context.CancelFunc // ends the listener's pause between heartbeats
}

func newBarrier() *barrier { return &barrier{hurry: func() {}} }

func (b *barrier) add() *outcome {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return refused.outcome
	}
	if b.waiting == nil {
		b.waiting = newOutcome()
		b.hurry()
	}
	return b.waiting
}

// take returns what the coming heartbeat must finish. The next Poll calls hurry.
func (b *barrier) take(hurry context.CancelFunc) *outcome {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.waiting
	b.waiting, b.hurry = nil, hurry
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
