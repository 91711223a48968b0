package meter_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
)

// oversize is held alone under a budget of $1, so a second one is admitted only if the first has let go.
const oversize = `{"model":"A","stream":true,"max_tokens":64000}`

// fullStore has no room for a request.
type fullStore struct{ recorder }

func (*fullStore) Track(context.Context, func() usagestore.Event) (context.Context, func(), error) {
	return nil, nil, usagestore.ErrQueueFull
}

func TestTheHoldEndsOnEveryWayOut(t *testing.T) {
	priced := always(meter.Price{Output: 1000})
	for name, c := range map[string]struct {
		config   meter.Config
		handler  http.HandlerFunc
		around   func(l limited, handler http.Handler) http.Handler
		hangUp   bool
		shutDown bool
		requests float64
	}{
		"an error":         {handler: func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }, requests: 1},
		"no answer":        {handler: func(http.ResponseWriter, *http.Request) {}, requests: 1},
		"a panic":          {handler: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, requests: 1},
		"a Goexit":         {handler: func(http.ResponseWriter, *http.Request) { runtime.Goexit() }, requests: 1},
		"a hang-up":        {handler: neverAnswering, hangUp: true, requests: 1},
		"a shutdown":       {handler: func(http.ResponseWriter, *http.Request) { time.Sleep(50 * time.Second) }, shutDown: true, requests: 1},
		"Amend panics":     {config: meter.Config{Amend: func(*http.Request, *usagestore.Event) { panic(1) }}, handler: nickel, requests: 1},
		"Attribute panics": {config: meter.Config{Attribute: func(*http.Request, *meter.Attribution) { panic(1) }}},
		"Price panics":     {config: meter.Config{Price: func(string, string) (meter.Price, bool) { panic(1) }}},
		"Price panics later": {
			config: meter.Config{Price: func(provider, model string) (meter.Price, bool) {
				if model == "A-1" {
					panic(1)
				}
				return priced(provider, model)
			}},
			handler: answering(jsonType, plainAnswer), requests: 1,
		},
		"the store panics": {handler: nickel, requests: 1, around: func(l limited, handler http.Handler) http.Handler {
			l.onStore = func() error { panic(1) }
			return l.around(handler)
		}},
		"the store is full": {around: func(l limited, handler http.Handler) http.Handler {
			m, _ := meter.New(meter.Config{Store: &fullStore{}, Limits: l.Limiter, Price: priced, Logger: slog.New(slog.DiscardHandler)})
			return l.auth.Middleware(m.Middleware(handler))
		}},
		"the meter is misplaced": {around: func(l limited, handler http.Handler) http.Handler {
			return l.meter.Middleware(l.auth.Middleware(handler))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ledger := limit.NewMemoryLedger()
				l := newLimited(t, ledger, c.config, budget("", 1), perMinute("", 100, limit.Requests))
				handler, r := l.around(c.handler), post(chat, oversize)
				if c.around != nil {
					handler = c.around(l, c.handler)
				}
				if c.hangUp {
					r = leaving(t, time.Second, oversize)
				}
				var client sync.WaitGroup
				defer client.Wait()
				client.Go(func() {
					defer func() { _ = recover() }()
					handler.ServeHTTP(httptest.NewRecorder(), r)
				})
				time.Sleep(10 * time.Second)
				if c.shutDown {
					ended, cancel := context.WithCancel(t.Context())
					cancel()
					require.Error(t, l.meter.Shutdown(ended))
				}

				assert.InDelta(t, c.requests, l.used()[" requests"], 0)
				assert.Equal(t, 200, newLimited(t, ledger, meter.Config{}).send("T", oversize).Code)
			})
		})
	}
}

func TestAHangUpIsChargedToTheBudgetOnceItsEventIsStored(t *testing.T) {
	withLimits(t, []limit.Limit{budget(alice, 1)}, func(t *testing.T, l limited) {
		l.onStore = func() error {
			assert.Equal(t, 1, l.Stats().Holds, "the hold lasts until the store has the event")
			return nil
		}
		l.serve(leaving(t, time.Second, oversize), func(w http.ResponseWriter, r *http.Request) {
			answering(sseType, contentChunk, contentChunk)(w, r)
			<-r.Context().Done()
		})
		assert.InDelta(t, 0.002, l.used()[alice+" usd"], 1e-9)
	})
}

func TestAWaitForAHoldEndsWithTheClientAndAtShutdown(t *testing.T) {
	withLimits(t, []limit.Limit{budget(alice, 1)}, func(t *testing.T, l limited) {
		var clients sync.WaitGroup
		defer clients.Wait()
		clients.Go(func() {
			l.serve(post(chat, oversize), func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
		})
		synctest.Wait()

		began := time.Now()
		l.serve(leaving(t, time.Second, oversize), nil)
		assert.Equal(t, time.Second, time.Since(began))

		clients.Go(func() {
			time.Sleep(time.Second)
			assert.NoError(t, l.meter.Shutdown(t.Context()))
		})
		w := l.serve(post(chat, oversize), nil)
		assert.Equal(t, 2*time.Second, time.Since(began))
		assert.Equal(t, 503, w.Code)
		assert.Contains(t, w.Body.String(), "shutting down")
		assert.Zero(t, l.count())
	})
}

func TestAWaitForAHoldIsNotBilledAsThought(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(t, meter.Config{Limits: admitFunc(func(context.Context, limit.Request) (*limit.Hold, error) {
			time.Sleep(10 * time.Second)
			return nil, nil //nolint:nilnil // no limit binds
		})})
		c.serve(post(chat, `{"stream":true,"reasoning_effort":"high"}`), answering(sseType, contentChunk))
		assert.EqualValues(t, 1, c.only(t).OutputTokens)
	})
}

// mortal is a proxy's link to the ledger, of which nothing is heard once it is killed. The type
// parameters stand for types that package limit keeps to itself.
type mortal[Batch, Reply any] struct {
	limit.Ledger
	exchange func(context.Context, Batch) (Reply, error)
	killed   atomic.Bool
}

func newMortal[Batch, Reply any](ledger limit.Ledger, exchange func(context.Context, Batch) (Reply, error)) *mortal[Batch, Reply] {
	return &mortal[Batch, Reply]{Ledger: ledger, exchange: exchange}
}

func (m *mortal[Batch, Reply]) Exchange(ctx context.Context, batch Batch) (none Reply, err error) {
	if m.killed.Load() {
		return none, errors.New("killed")
	}
	return m.exchange(ctx, batch)
}

func TestAKilledProxysLeaseComesBackAndItsSpendCountsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := limit.NewMemoryLedger()
		link := newMortal(ledger, ledger.Exchange)
		doomed, survivor := newLimited(t, link, meter.Config{}, budget("acme", 1)), newLimited(t, ledger, meter.Config{})
		require.NoError(t, survivor.Prepare(t.Context()))
		require.Equal(t, []int{200, 200, 200, 200}, doomed.statuses("T", 4))

		// It dies with half the budget on hold, and with the one oversize hold.
		var clients sync.WaitGroup
		over := make(chan struct{})
		for _, body := range []string{`{"model":"A","max_tokens":500}`, oversize} {
			clients.Go(func() { doomed.serve(post(chat, body), func(http.ResponseWriter, *http.Request) { <-over }) })
			time.Sleep(5 * time.Second)
		}
		link.killed.Store(true)
		defer func() { // so that its limiter can be closed
			link.killed.Store(false)
			close(over)
			clients.Wait()
		}()

		time.Sleep(2 * time.Minute)
		assert.Equal(t, 429, survivor.send("T", oversize).Code, "what it held may have been spent")

		time.Sleep(time.Minute)
		assert.InDelta(t, 0.2, survivor.used()["acme usd"], 1e-9)
		assert.Equal(t, 200, survivor.send("T", oversize).Code)
		assert.Equal(t, append(slices.Repeat([]int{200}, 15), 402), survivor.statuses("T", 16))
	})
}

func TestALimitersOwnErrorIsLoggedAndNotShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testserver.Log
		c := newChain(t, meter.Config{Logger: log.Logger(), Limits: admitFunc(func(context.Context, limit.Request) (*limit.Hold, error) {
			return nil, errors.New("no route to db.internal")
		})})
		for range 2 {
			w := c.serve(post(chat, plainRequest), nil)
			assert.Equal(t, 503, w.Code)
			assert.NotContains(t, w.Body.String(), "db.internal")
		}
		assert.Equal(t, 1, log.Count("db.internal"))
		assert.Equal(t, meter.Stats{Limited: 2}, c.meter.Stats())
	})
}
