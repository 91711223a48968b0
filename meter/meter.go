package meter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"time"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/reply"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/route"
	"github.com/tollgate/tollgate/usagestore"
)

// Recorder takes usage events. Every [usagestore.UsageStore] is one.
type Recorder interface {
	Store(ctx context.Context, event usagestore.Event) (usagestore.Result, error)
}

// Config configures a [Meter]. Only Store is required.
type Config struct {
	// Store gets the events. If it fails, the event is logged whole.
	Store Recorder
	// Price is asked for the model that answered, and then for the one that was
	// requested. Without a price, an event's costs are zero.
	Price func(provider, model string) (Price, bool)
	// DrainTimeout is how long the handler may go on after the client has left.
	// The default is 5 seconds.
	DrainTimeout time.Duration
	// Amend has the last word on each event: its node, its key id, your own pricing.
	// It gets the request as the meter got it, with its body consumed.
	Amend func(*http.Request, *usagestore.Event)

	// Routes and MaxBodyBytes are as in [authorizer.Config], for use without the
	// authorizer. Then a request that has no route passes on, unmetered.
	Routes       []authorizer.Route
	MaxBodyBytes int64

	// Logger hears of events that were not stored, priced or attributed. Nil means
	// [slog.Default].
	Logger *slog.Logger
}

// Meter records usage. It is safe for concurrent use, and needs no closing.
type Meter struct {
	config Config
	routes *route.Table
	counts counters
}

// New returns a meter.
func New(config Config) (*Meter, error) {
	switch {
	case config.Store == nil:
		return nil, errors.New("meter: Config.Store is required")
	case config.DrainTimeout < 0:
		return nil, errors.New("meter: Config.DrainTimeout is negative")
	case config.MaxBodyBytes < 0:
		return nil, errors.New("meter: Config.MaxBodyBytes is negative")
	}
	routes, err := route.NewTable(config.Routes)
	if err != nil {
		return nil, fmt.Errorf("meter: Config.%w", err)
	}
	config.DrainTimeout = cmp.Or(config.DrainTimeout, 5*time.Second)
	config.MaxBodyBytes = cmp.Or(config.MaxBodyBytes, request.DefaultMaxBodyBytes)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Meter{config: config, routes: routes}, nil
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
		asked, ok := m.read(w, r)
		switch {
		case !ok:
			return
		case asked == nil:
			next.ServeHTTP(w, r)
			return
		}

		x := newExchange(m, w, r, asked, started)
		out := r.WithContext(x.drain.ctx)
		out.Header = maps.Clone(r.Header)
		delete(out.Header, "Accept-Encoding") // http.Transport then inflates for us
		asked.Attach(out)

		returned := false
		// A ReverseProxy panics when its upstream breaks off. The panic goes on.
		defer func() { x.end(returned) }()
		next.ServeHTTP(x, out)
		returned = true
	})
}

// read returns what r asks for, or nil if it is not metered. If r cannot be read, it
// is refused: a body that reads in two ways could turn the metering off.
func (m *Meter) read(w http.ResponseWriter, r *http.Request) (asked *request.Request, ok bool) {
	var match route.Match
	asked, current := request.Resume(r)
	if asked != nil {
		match = asked.Match
	} else {
		match, _ = m.routes.Match(r)
	}
	switch {
	case match.Entry == nil || !match.Metered():
		return nil, true
	case current:
		return asked, true
	}

	asked, err := request.Read(r, match, m.config.MaxBodyBytes)
	if err != nil {
		reply.Error(w, match.Format, err.Status, err.Message)
		return nil, false
	}
	return asked, true
}
