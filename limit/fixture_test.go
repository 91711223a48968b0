package limit_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// fleet is the limiters of one test, in a bubble whose clock begins at 2000-01-01 00:00 UTC, a Saturday.
type fleet struct {
	*testing.T
	ledger limit.Ledger
}

func inFleet(t *testing.T, test func(*testing.T, *fleet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &fleet{t, limit.NewMemoryLedger()}) })
}

// proxy is a limiter, and a link to the ledger that can be cut.
type proxy struct {
	*limit.Limiter
	t    *testing.T
	link *link
}

type link struct {
	limit.Ledger
	cut    atomic.Bool
	probes atomic.Int64
	// uncommitted keeps the usage events from being committed.
	uncommitted atomic.Bool
	// unreadable is a key id whose limits the ledger fails to sum.
	unreadable atomic.Pointer[string]
}

var errCut = errors.New("the link is cut")

func (l *link) Exchange(ctx context.Context, batch *protocol.Batch) (*protocol.Reply, error) {
	time.Sleep(time.Millisecond)
	if l.cut.Load() {
		return nil, errCut
	}
	if key := l.unreadable.Load(); key != nil && slices.ContainsFunc(batch.Probes, func(p protocol.Probe) bool { return p.KeyID == *key }) {
		return nil, protocol.ErrTurnedDown
	}
	l.probes.Add(int64(len(batch.Probes)))
	return l.Ledger.Exchange(ctx, batch)
}

func (l *link) Barrier() func() bool { return func() bool { return !l.uncommitted.Load() } }

func (l *link) Sweep(ctx context.Context) error {
	if l.cut.Load() {
		return errCut
	}
	return l.Ledger.Sweep(ctx)
}

func (f *fleet) newProxy(config limit.Config, limits ...limit.Limit) *proxy {
	f.Helper()
	p := &proxy{t: f.T, link: &link{Ledger: f.ledger}}
	config.Ledger, config.Logger = p.link, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	var err error
	p.Limiter, err = limit.New(config)
	require.NoError(f, err)
	f.Cleanup(func() { _ = p.Close(context.Background()) })
	p.set(limits...)
	return p
}

func (f *fleet) proxy(limits ...limit.Limit) *proxy { return f.newProxy(limit.Config{}, limits...) }

func (p *proxy) set(limits ...limit.Limit) {
	p.t.Helper()
	for _, l := range limits {
		require.NoError(p.t, p.Set(p.t.Context(), l))
	}
}

func budget(keyID string, usd float64) limit.Limit {
	return limit.Limit{KeyID: keyID, Unit: limit.USD, Max: usd, Per: limit.Month}
}

func rate(keyID string, requests float64) limit.Limit {
	return limit.Limit{KeyID: keyID, Unit: limit.Requests, Max: requests, Per: limit.Minute}
}

func request(keyID string, usd float64) limit.Request {
	return limit.Request{KeyID: keyID, Model: limit.Model{Name: "gpt-4o"}, Worst: limit.Amount{USD: usd, Tokens: 100}}
}

const admitted limit.Reason = "admitted"

// try runs a request that ends at once, and costs its worst case.
func (p *proxy) try(r limit.Request) *limit.Refusal {
	hold, err := p.Admit(context.Background(), r)
	if refusal, ok := errors.AsType[*limit.Refusal](err); ok {
		return refusal
	}
	hold.Settle(r.Worst)
	return &limit.Refusal{Reason: admitted}
}

func (p *proxy) serve(keyID string, usd float64) limit.Reason {
	return p.try(request(keyID, usd)).Reason
}

// hold admits a request, which stays under way.
func (p *proxy) hold(keyID string, usd float64) *limit.Hold {
	p.t.Helper()
	hold, err := p.Admit(p.t.Context(), request(keyID, usd))
	require.NoError(p.t, err)
	return hold
}

func (p *proxy) used(keyID string) (used []float64) {
	p.t.Helper()
	statuses, err := p.Status(p.t.Context(), keyID)
	require.NoError(p.t, err)
	for _, s := range statuses {
		used = append(used, s.Used)
	}
	return used
}

// burst sends n requests at once, in turn to each proxy, and counts the answers. Each takes a second.
func burst(n int, r limit.Request, proxies ...*proxy) map[limit.Reason]int {
	answers := make([]limit.Reason, n)
	var clients sync.WaitGroup
	for i := range n {
		clients.Go(func() {
			hold, err := proxies[i%len(proxies)].Admit(context.Background(), r)
			if refusal, ok := errors.AsType[*limit.Refusal](err); ok {
				answers[i] = refusal.Reason
				return
			}
			time.Sleep(time.Second)
			hold.Settle(r.Worst)
			answers[i] = admitted
		})
	}
	clients.Wait()
	counts := map[limit.Reason]int{}
	for _, answer := range answers {
		counts[answer]++
	}
	return counts
}
