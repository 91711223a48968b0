package meter

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/safelog"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/usagestore"
)

// Recorder takes usage events. Every [usagestore.UsageStore] is one.
type Recorder interface {
	Store(ctx context.Context, event usagestore.Event) (usagestore.Result, error)
}

// Price is what a model costs.
type Price = price.Price

// Config configures a [Meter]. Only Store is required.
type Config struct {
	// Store gets each event once. If it fails, the event is logged whole. If it is a
	// [usagestore.Tracker], as a dbi.Store is, it also hears of each request as that begins,
	// and a request that it has no room for gets 503.
	Store Recorder

	// Price is asked first: for the model that answered, for the one that was requested, and
	// for the first without its date. If it knows none, a cost that the answer states is taken.
	Price func(provider, model string) (Price, bool)
	// ListPrice is asked last, in the same way. If both are nil, it is the Lookup of
	// [price.Builtin].
	ListPrice func(provider, model string) (Price, bool)

	// Limits, if set, holds each request to the budgets and rate limits of its key id. A request
	// reserves its worst case before the handler runs, and is charged its event's cost afterwards.
	Limits Limiter

	// Attribute runs before the limits and the handler, and can change whom to bill and what to price. The
	// handler can correct that with [Reprice].
	Attribute func(*http.Request, *Attribution)
	// Amend has the last word on each event: its node, its key id, your own pricing. It gets
	// the request as the meter got it, with its body consumed. It does not see the estimate
	// that is recovered for a request of a process that died. With Limits, it cannot change
	// the key id or the requested model, by which the request was admitted.
	Amend func(*http.Request, *usagestore.Event)
	// Observe sees each event once, after the store, with its timings. It is for metrics. The
	// context has the request's values, and does not end. The answer's last bytes wait for it,
	// so it should not block. A request that was refused has no event, and counts in [Stats].
	Observe func(context.Context, Observation)

	// DrainTimeout is how long the handler of a stream may go on after the client has left,
	// and any handler after the server's own timeout. The default is 5 seconds.
	DrainTimeout time.Duration
	// PlainDrainTimeout is the same for an answer that is not streamed, which a provider
	// finishes and charges for whoever is listening. The default is DrainTimeout if that is
	// set, and else 10 minutes.
	PlainDrainTimeout time.Duration

	// NoUsageOption lists the providers that refuse stream_options.include_usage, so that the
	// meter does not add it there. A request that an unlisted one refuses for it is sent again.
	NoUsageOption []string

	// These are as in [authorizer.Config], for use without the authorizer. Then a request that
	// has no route passes on, unmetered.
	Routes                      []authorizer.Route
	MaxBodyBytes, MaxBodyMemory int64
	StallTimeout                time.Duration

	// Logger hears of events that were not stored, priced or attributed. Nil means
	// [slog.Default].
	Logger *slog.Logger
}

func (c Config) resolve() (Config, error) {
	switch {
	case c.Store == nil:
		return c, errors.New("Config.Store is required")
	case c.DrainTimeout < 0:
		return c, errors.New("Config.DrainTimeout is negative")
	case c.PlainDrainTimeout < 0:
		return c, errors.New("Config.PlainDrainTimeout is negative")
	}
	if limiter, ok := c.Limits.(*limit.Limiter); ok && limiter == nil {
		return c, errors.New("Config.Limits is a nil *limit.Limiter")
	}
	c.PlainDrainTimeout = cmp.Or(c.PlainDrainTimeout, c.DrainTimeout, 10*time.Minute)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 5*time.Second)
	if c.Price == nil && c.ListPrice == nil {
		c.ListPrice = func(provider, model string) (Price, bool) { return price.Builtin().Lookup(provider, model) }
	}
	c.NoUsageOption = slices.Clone(c.NoUsageOption)
	c.Logger = safelog.New(c.Logger)
	return c, nil
}
