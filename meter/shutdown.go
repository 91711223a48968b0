package meter

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tollgate/tollgate/internal/await"
	"github.com/tollgate/tollgate/internal/dialect"
)

// Shutdown waits for the requests under way until ctx ends, cuts the rest off, and returns once
// the event of every one has been given to the store. Later requests get 503, as do those that
// are waiting for a limit. Close the limiter and then the store afterwards.
//
// The error is nil unless requests were cut off, and then wraps that of ctx. Their events have
// been stored all the same, as failures with estimated counts.
func (m *Meter) Shutdown(ctx context.Context) error {
	err := await.Closed(ctx, m.running.close())
	rest := m.running.list()
	if len(rest) == 0 {
		return nil
	}
	// Their handlers may be stuck, so this does not leave the events to them.
	var recording sync.WaitGroup
	for _, x := range rest {
		recording.Go(x.cutOff)
	}
	recording.Wait()
	m.config.Logger.Warn("meter: the shutdown has cut requests off, and billed them by estimate", "requests", len(rest))
	return fmt.Errorf("meter: %d requests were cut off: %w", len(rest), err)
}

// maxAbandoned bounds the requests of one key id that are still running for clients who have
// left. Those cost their clients no connection, and would otherwise pile up for minutes.
const maxAbandoned = 1000

// registry is the metered requests under way.
type registry struct {
	closed atomic.Bool // set under mu
	// closing ends once closed is set, and with it every wait for a hold.
	closing   context.Context
	stopWaits context.CancelFunc

	mu        sync.Mutex
	exchanges map[*exchange]bool // whether its client has left
	abandoned map[string]int     // by key id
	idle      chan struct{}      // closed once the registry is closed and empty
}

func newRegistry() *registry {
	g := &registry{exchanges: map[*exchange]bool{}, abandoned: map[string]int{}, idle: make(chan struct{})}
	g.closing, g.stopWaits = context.WithCancel(context.Background())
	return g
}

func (g *registry) add(x *exchange) *dialect.Refusal {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed.Load():
		return errShuttingDown
	case g.abandoned[x.keyID] >= maxAbandoned:
		return errAbandoned
	}
	g.exchanges[x] = false
	return nil
}

// abandon notes that the client of x has left.
func (g *registry) abandon(x *exchange) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if left, running := g.exchanges[x]; running && !left {
		g.exchanges[x] = true
		g.abandoned[x.keyID]++
	}
}

func (g *registry) remove(x *exchange) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.exchanges[x] {
		g.abandoned[x.keyID]--
		if g.abandoned[x.keyID] == 0 {
			delete(g.abandoned, x.keyID)
		}
	}
	delete(g.exchanges, x)
	if g.closed.Load() && len(g.exchanges) == 0 {
		close(g.idle)
	}
}

// close lets no further request in, and returns a channel that is closed when none is left.
func (g *registry) close() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed.Swap(true) && len(g.exchanges) == 0 {
		close(g.idle)
	}
	g.stopWaits()
	return g.idle
}

func (g *registry) list() []*exchange {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.exchanges))
}

func (g *registry) size() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.exchanges)
}
