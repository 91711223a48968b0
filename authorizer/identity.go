package authorizer

import (
	"context"
	"slices"
	"time"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/inbound"
	"github.com/tollgate/tollgate/internal/pattern"
	"github.com/tollgate/tollgate/tokenstore"
)

// Identity is what a token grants. It holds neither the token nor its hash.
type Identity struct {
	// Model is the default, for a request that names none. It is empty if the token has
	// patterns alone. [RequestedModel] tells which model a request asks for.
	Model    string
	Provider string
	KeyID    string
	Expires  time.Time
	// Models are the names and patterns that the token grants beside Model.
	Models tokenstore.Models
}

// Allows reports whether the token grants a model.
func (id Identity) Allows(model string) bool {
	return model != "" && model == id.Model || id.Models.Allows(model)
}

// names returns the granted models that are no patterns, the default first.
func (id Identity) names() (names []string) {
	if id.Model != "" {
		names = append(names, id.Model)
	}
	for entry := range id.Models.All() {
		if !pattern.Is(entry) && entry != id.Model {
			names = append(names, entry)
		}
	}
	return names
}

// grantedAs returns the spelling under which the token grants a model that api has several
// names for, or "" if it does not grant it.
func (id Identity) grantedAs(api *dialect.Dialect, model string) string {
	if model == id.Model {
		return model
	}
	if dialect.PicksModels(model) && !id.Models.Any() && !slices.Contains(id.names(), model) {
		return ""
	}
	name, other := api.Spell(model)
	switch {
	case id.Allows(name):
		return name
	case id.Allows(other):
		return other
	case api.Resource != "" && slices.Contains(id.names(), api.Resource+name):
		// Only names count here. "models/*" would otherwise match every model.
		return api.Resource + name
	default:
		return ""
	}
}

// admission is the context of a request that has passed.
type admission struct {
	context.Context
	identity Identity
	request  *inbound.Request
	model    string // the request's, as the token spells it
}

type identityKey struct{}

func (a *admission) Value(key any) any {
	switch key.(type) {
	case identityKey:
		return a
	case inbound.Key:
		return a.request
	default:
		return a.Context.Value(key)
	}
}

// FromContext returns the identity of a request that passed [Authorizer.Middleware]
// with a token.
func FromContext(ctx context.Context) (Identity, bool) {
	if a, ok := ctx.Value(identityKey{}).(*admission); ok {
		return a.identity, true
	}
	return Identity{}, false
}

// RequestedModel returns the model that such a request asks for, which is the token's default
// if it named none. A handler can route by it without parsing the body again. Where an API has
// two names for a model, such as Ollama's "m" and "m:latest", it is the one that the token grants.
func RequestedModel(ctx context.Context) string {
	if a, ok := ctx.Value(identityKey{}).(*admission); ok {
		return a.model
	}
	return ""
}
