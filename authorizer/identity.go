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

// allowsIn is Allows for a name as an API reads it.
func (id Identity) allowsIn(api *dialect.Dialect, model string) bool {
	if model != "" && model == id.Model {
		return true
	}
	if dialect.PicksModels(model) && !id.Models.Any() {
		return slices.Contains(id.names(), model)
	}
	if api.Spellings == nil {
		return id.Models.Allows(model)
	}
	name, other := api.Spellings(model)
	// A pattern must not match the prefix of a resource, which every model has.
	return id.Allows(name) || id.Allows(other) || api.Resource != "" && slices.Contains(id.names(), api.Resource+name)
}

// admission is the context of a request that has passed.
type admission struct {
	context.Context
	identity Identity
	request  *inbound.Request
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
// if it named none. A handler can route by it without parsing the body again.
func RequestedModel(ctx context.Context) string {
	if q := inbound.FromContext(ctx); q != nil {
		return q.Model
	}
	return ""
}
