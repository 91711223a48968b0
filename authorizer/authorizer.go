package authorizer

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/inbound"
	"github.com/tollgate/tollgate/tokenstore"
)

// Model is an entry of a model list.
type Model struct {
	ID     string `json:"id"`
	Object string `json:"object"`
}

// Authorizer checks tokens against a store. It is safe for concurrent use, and
// needs no closing.
type Authorizer struct {
	config Config
	routes *dialect.Table
	reader *inbound.Reader
	cache  *cache
	counts *counters
	start  sync.Once

	// otherHeaders may carry the token if Config.TokenHeaders do not. It is nil if the user has
	// chosen those.
	otherHeaders []string
	stripped     map[string]bool // the headers that no handler gets
}

// New returns an authorizer, and makes it the listener of its store.
func New(config Config) (*Authorizer, error) {
	ownHeaders := len(config.TokenHeaders) > 0
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("authorizer: %w", err)
	}
	routes, err := dialect.NewTable(config.Routes)
	if err != nil {
		return nil, fmt.Errorf("authorizer: Config.%w", err)
	}
	reader, err := inbound.NewReader(inbound.Limits{
		MaxBodyBytes: config.MaxBodyBytes, MaxBodyMemory: config.MaxBodyMemory, StallTimeout: config.StallTimeout,
	})
	if err != nil {
		return nil, fmt.Errorf("authorizer: %w", err)
	}
	a := &Authorizer{
		reader:   reader,
		stripped: map[string]bool{},
		config:   config,
		routes:   routes,
		cache:    newCache(config.MaxCached, config.MaxCacheAge),
		counts:   newCounters(),
	}
	if !ownHeaders {
		a.otherHeaders = dialect.TokenHeaders()
	}
	for _, name := range append(dialect.AccountHeaders(), config.TokenHeaders...) {
		a.stripped[name] = true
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

// Identify returns what the token of r grants. Its error is a
// [*Refusal]: 401 unless there is exactly one token and it is valid, or 503 if
// the store cannot tell. [ActionAgentCard] gets the zero Identity without a check.
func (a *Authorizer) Identify(r *http.Request, action Action) (id Identity, err error) {
	if action == ActionAgentCard {
		return Identity{}, nil
	}
	token, why := a.findToken(r, dialect.Match{})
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
	ticket := a.cache.beginLookup(hash)
	defer a.cache.endLookup(ticket)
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
	*id = Identity{Model: row.Model, Provider: row.Provider, KeyID: row.KeyID, Expires: row.Expires, Models: row.Models}
	if !row.Uncacheable {
		a.cache.put(ticket, *id)
	}
	return admitted
}

// Authorize decides whether id may take an action on a model. Its error is a
// [*Refusal] with status 403: for [ActionManifest], and for a model that the
// token does not grant. Give a request that names no model the token's default first.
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
	if !a.config.AllowAnyModel && !id.Allows(model) {
		return otherModel
	}
	return admitted
}

// VisibleModels returns the model list that id may see: the names that it grants, whatever is
// listed, and then those of listed that its patterns match.
func (*Authorizer) VisibleModels(id Identity, listed []Model) []Model {
	ids := make([]string, len(listed))
	for i, model := range listed {
		ids[i] = model.ID
	}
	names := visible(id, ids)
	models := make([]Model, len(names))
	for i, name := range names {
		models[i] = Model{ID: name, Object: "model"}
	}
	return models
}

func visible(id Identity, listed []string) []string {
	names := id.names()
	seen := map[string]bool{}
	for _, name := range names {
		seen[name] = true
	}
	for _, name := range listed {
		if !seen[name] && id.Models.Allows(name) {
			names, seen[name] = append(names, name), true
		}
	}
	return names
}

// ForwardsClientKey returns false: a client's token must not go upstream.
func (*Authorizer) ForwardsClientKey() bool { return false }
