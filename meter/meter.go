package meter

import (
	"context"
	"fmt"
	"hash/maphash"
	"net/http"
	"time"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/inbound"
	"github.com/tollgate/tollgate/usagestore"
)

// Meter records usage. It is safe for concurrent use. Stop it with [Meter.Shutdown].
type Meter struct {
	config  Config
	tracker usagestore.Tracker // nil unless the store is one
	routes  *dialect.Table
	reader  *inbound.Reader
	running *registry
	counts  counters
}

// New returns a meter.
func New(config Config) (*Meter, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("meter: %w", err)
	}
	m := &Meter{config: config, running: newRegistry()}
	m.tracker, _ = config.Store.(usagestore.Tracker)
	if m.routes, err = dialect.NewTable(config.Routes); err != nil {
		return nil, fmt.Errorf("meter: Config.%w", err)
	}
	limits := inbound.Limits{MaxBodyBytes: config.MaxBodyBytes, MaxBodyMemory: config.MaxBodyMemory, StallTimeout: config.StallTimeout}
	if m.reader, err = inbound.NewReader(limits); err != nil {
		return nil, fmt.Errorf("meter: %w", err)
	}
	return m, nil
}

// Middleware records the usage of the requests that next serves, and puts each
// event's request id in the answer's X-Request-Id header.
//
// next gets a copy of the request that asks for an answer it can read: without
// Accept-Encoding and, for a streamed chat, with include_usage. If the client did
// not ask for that itself, the extra chunk is withheld.
func (m *Meter) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		q := inbound.FromContext(r.Context())
		var route dialect.Match
		if q != nil {
			route = q.Route
		} else {
			route, _ = m.routes.Match(r.Method, r)
		}

		metered := route.Entry != nil && route.Metered()
		switch {
		case !metered && !m.running.closed.Load():
			next.ServeHTTP(w, r)
		case q != nil && q.IsAttached(r) && metered && !m.running.closed.Load():
			m.serve(w, r, q, next, started)
		default: // there is no authorizer, or the body has been replaced since
			m.readAndServe(w, r, route, next, started)
		}
	})
}

var ownerSeed = maphash.MakeSeed()

// readAndServe refuses a request that cannot be read: a body that reads in two ways could turn
// the metering off.
func (m *Meter) readAndServe(w http.ResponseWriter, r *http.Request, route dialect.Match, next http.Handler, started time.Time) {
	q := m.reader.Begin(w, r, route)
	defer q.End()
	if m.running.closed.Load() {
		m.refuse(q.Guard, r, q, errShuttingDown)
		return
	}

	id, _ := authorizer.FromContext(r.Context())
	owner := maphash.Comparable(ownerSeed, [...]string{id.KeyID, r.Header.Get("Authorization"), r.Header.Get("X-Api-Key")})
	err := m.reader.Load(q, r, owner)
	if err == nil {
		err = q.Scan(r, func(string) {})
	}
	if err != nil {
		q.Refuse(q.Guard, r, dialect.Refusal{Status: err.Status, Message: err.Message})
		return
	}
	m.serve(q.Guard, r, q, next, started)
}

// serve runs the handler, unless a limit is in the way or the request's event could not be kept.
func (m *Meter) serve(w http.ResponseWriter, r *http.Request, q *inbound.Request, next http.Handler, started time.Time) {
	x := newExchange(m, w, r, q, started)
	defer x.drain.stop()
	if err := x.admit(); err != nil {
		x.refuseUnadmitted(err)
		return
	}
	defer x.hold.Release() // unless its event has settled it
	if m.tracker != nil {
		tracked, done, err := m.tracker.Track(x.storeContext, x.interruptedEvent)
		if err != nil {
			m.noteNoRoom(err)
			m.refuse(w, r, q, errNoRoom)
			return
		}
		defer done()
		x.storeContext = tracked
	}
	if refusal := m.running.add(x); refusal != nil {
		m.refuse(w, r, q, refusal)
		return
	}
	defer m.running.remove(x)

	returned := false
	// A ReverseProxy panics when its upstream breaks off. The panic goes on.
	defer func() { x.end(returned) }()
	x.run(next)
	returned = true
}

var (
	errShuttingDown = &dialect.Refusal{Status: http.StatusServiceUnavailable, Message: "the proxy is shutting down"}
	errNoRoom       = &dialect.Refusal{Status: http.StatusServiceUnavailable, Message: "usage cannot be recorded"}
	errAbandoned    = &dialect.Refusal{Status: http.StatusTooManyRequests, Message: "too many abandoned requests are still running"}
)

func (m *Meter) refuse(w http.ResponseWriter, r *http.Request, q *inbound.Request, refusal *dialect.Refusal) {
	m.counts.refused.Add(1)
	q.Refuse(w, r, *refusal)
}

// store stores an event. Whatever fails, the client is unaffected and the event is
// not lost in silence.
func (m *Meter) store(ctx context.Context, event *usagestore.Event) (stored bool) {
	m.guard("Store", event, func() {
		_, err := m.config.Store.Store(ctx, *event)
		stored = err == nil
		if !stored {
			m.config.Logger.Error("usage event lost", "request_id", event.RequestID, "error", err, "event", *event)
		}
	})
	if !stored {
		m.counts.lost.Add(1)
	}
	return stored
}

// guard runs one of the user's functions, and logs its panic.
func (m *Meter) guard(name string, event *usagestore.Event, call func()) {
	defer func() {
		if p := recover(); p != nil {
			logger := m.config.Logger.With("panic", p)
			if event != nil {
				logger = logger.With("event", *event)
			}
			logger.Error("meter: Config." + name + " panicked")
		}
	}()
	call()
}
