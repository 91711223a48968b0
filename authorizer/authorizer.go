package authorizer

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/route"
	"github.com/tollgate/tollgate/tokenstore"
)

// Identity is what a token grants. It holds neither the token nor its hash.
type Identity struct {
	Model    string
	Provider string
	KeyID    string
	Expires  time.Time
}

// Model is an entry of a model list.
type Model struct {
	ID     string `json:"id"`
	Object string `json:"object"`
}

// Authorizer checks tokens against a store. It is safe for concurrent use, and
// needs no closing.
type Authorizer struct {
	config Config
	routes *route.Table
	cache  *cache
	counts *counters
	start  sync.Once
}

// New returns an authorizer, and makes it the listener of its store.
func New(config Config) (*Authorizer, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("authorizer: %w", err)
	}
	routes, err := route.NewTable(config.Routes)
	if err != nil {
		return nil, fmt.Errorf("authorizer: Config.%w", err)
	}
	a := &Authorizer{
		config: config,
		routes: routes,
		cache:  newCache(config.MaxCached, config.MaxCacheAge),
		counts: newCounters(),
	}
	if config.DisableCache {
		a.cache.disable()
	}
	config.Store.OnInvalidate(a.invalidate)
	return a, nil
}

// Start has the store begin to connect, ahead of the first request. It returns at
// once, and later calls do nothing.
func (a *Authorizer) Start() { a.start.Do(a.config.Store.Start) }

// ClearCache drops every cached row.
func (a *Authorizer) ClearCache() { a.cache.clear() }

func (a *Authorizer) invalidate(inv tokenstore.Invalidation) {
	switch {
	case inv.Reason == tokenstore.ReasonReplaced:
		a.cache.disable()
		a.config.Logger.Warn("token check: the store has another listener now, so this authorizer stops caching")
	case inv.Hash == tokenstore.Hash{}:
		a.cache.clear()
	default:
		a.cache.evict(inv.Hash)
	}
}

// Identify returns what the token in r's headers grants. Its error is a
// [*Refusal]: 401 unless there is exactly one token and it is valid, or 503 if
// the store cannot tell. [ActionAgentCard] gets the zero Identity without a check.
func (a *Authorizer) Identify(r *http.Request, action Action) (id Identity, err error) {
	if action == ActionAgentCard {
		return Identity{}, nil
	}
	token, why := findToken(r.Header, a.config.TokenHeaders)
	if why == admitted {
		why = a.identify(r.Context(), tokenstore.HashToken(token), &id, true)
	}
	if why != admitted {
		return Identity{}, a.refuse(why)
	}
	return id, nil
}

// identify fills in id from the cache or the store. The second look at one
// request's token is not counted, so that the hit rate stays true.
func (a *Authorizer) identify(ctx context.Context, hash tokenstore.Hash, id *Identity, count bool) (why reason) {
	defer func() {
		if p := recover(); p != nil {
			// The panic's value may quote the hash.
			a.config.Logger.Error("token check: the store panicked", "panic_type", fmt.Sprintf("%T", p))
			why = storeUnavailable
		}
	}()

	var hit *entry
	if a.config.Store.Available() {
		hit = a.cache.get(hash)
	}
	if hit == nil {
		if count {
			a.counts.misses.Inc()
		}
		return a.lookUp(ctx, hash, id)
	}

	if count {
		a.counts.hits.Inc()
	}
	if hit.expired() {
		a.cache.drop(hash)
		return expiredToken
	}
	*id = hit.identity
	return admitted
}

func (a *Authorizer) lookUp(ctx context.Context, hash tokenstore.Hash, id *Identity) reason {
	ticket := a.cache.ticket()
	row, found, err := a.config.Store.Lookup(ctx, hash)
	switch {
	case err != nil && ctx.Err() != nil:
		return requestCancelled
	case err != nil:
		return storeUnavailable
	case !found:
		a.cache.drop(hash)
		return unknownToken
	case !row.Expires.After(time.Now()):
		return expiredToken
	}
	*id = Identity{Model: row.Model, Provider: row.Provider, KeyID: row.KeyID, Expires: row.Expires}
	if !row.Uncacheable {
		a.cache.put(ticket, hash, *id)
	}
	return admitted
}

// Authorize decides whether id may take an action on a model. Its error is a
// [*Refusal] with status 403: for [ActionManifest], and for a model that is not
// exactly the token's. Give a request that names no model the token's first.
func (a *Authorizer) Authorize(id Identity, action Action, model string) error {
	if why := a.authorize(id, action, model); why != admitted {
		return a.refuse(why)
	}
	return nil
}

func (a *Authorizer) authorize(id Identity, action Action, model string) reason {
	switch action {
	case ActionManifest:
		return manifestHidden
	case ActionModels, ActionVersion, ActionAgentCard:
		return admitted
	case ActionChat, ActionShow:
	default:
		if model == "" {
			return admitted
		}
	}
	if !a.config.AllowAnyModel && (model != id.Model || model == "") {
		return otherModel
	}
	return admitted
}

// VisibleModels returns the model list that id may see: its own model, whatever
// is listed.
func (*Authorizer) VisibleModels(id Identity, _ []Model) []Model {
	if id.Model == "" {
		return []Model{}
	}
	return []Model{{ID: id.Model, Object: "model"}}
}

// ForwardsClientKey returns false: a client's token must not go upstream.
func (*Authorizer) ForwardsClientKey() bool { return false }
