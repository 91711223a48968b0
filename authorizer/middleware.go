package authorizer

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/reply"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/route"
	"github.com/tollgate/tollgate/tokenstore"
)

type identityKey struct{}

// FromContext returns the identity of a request that passed [Authorizer.Middleware]
// with a token.
func FromContext(ctx context.Context) (Identity, bool) {
	id, ok := ctx.Value(identityKey{}).(Identity)
	return id, ok
}

// Middleware passes a request on to next only if its token is valid, its route is
// known, and every model that it names is the token's. It answers model lists
// itself, and refuses in the error shape of the client's protocol.
//
// next gets a copy of the request without the client's credentials. Its body is
// the client's, byte for byte, except that one without a model is given the
// token's.
func (a *Authorizer) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		match, known := a.routes.Match(r)
		format := route.FormatOf(r)
		if known {
			format = match.Format
		}
		if refusal := a.serve(w, r, match, known && !match.Unclean, next); refusal != nil {
			reply.Error(w, format, refusal.Status, refusal.Message)
		}
	})
}

func (a *Authorizer) serve(w http.ResponseWriter, r *http.Request, match route.Match, known bool, next http.Handler) *Refusal {
	token, why := findToken(r.Header, a.config.TokenHeaders)
	if known && match.Model == route.Anonymous && (match.AllowUpgrade || !upgrades(r)) {
		next.ServeHTTP(w, a.forwarded(r.Context(), r, match, token))
		return nil
	}
	if why != admitted {
		return a.refuse(why)
	}

	var id Identity
	hash := tokenstore.HashToken(token)
	switch why := a.identify(r.Context(), hash, &id, true); {
	case why != admitted:
		return a.refuse(why)
	case !known:
		return a.refuse(unknownRoute)
	case upgrades(r) && !match.AllowUpgrade:
		return a.refuse(upgradeRequested)
	case match.Action == ActionModels:
		return a.listModels(w, match, id)
	}

	asked, err := request.Read(r, match, a.config.MaxBodyBytes)
	if err != nil {
		refusal := a.refuse(unreadableRequest)
		refusal.Status, refusal.Message = err.Status, err.Message
		return refusal
	}
	if match.HasBody() {
		// The client chose how long its body took, and may have lost its token since.
		if why := a.identify(r.Context(), hash, &id, false); why != admitted {
			return a.refuse(why)
		}
	}

	ctx := request.NewContext(context.WithValue(r.Context(), identityKey{}, id), asked)
	out := a.forwarded(ctx, r, match, token)
	asked.Grant(out, id.Model)
	if why := a.authorizeAll(id, asked); why != admitted {
		return a.refuse(why)
	}
	asked.Attach(out)
	next.ServeHTTP(w, out)
	return nil
}

// forwarded returns the copy of r that the next handler gets.
func (a *Authorizer) forwarded(ctx context.Context, r *http.Request, match route.Match, token string) *http.Request {
	out := r.WithContext(ctx)
	a.stripCredentials(out, token)
	if !match.AllowUpgrade {
		delete(out.Header, "Upgrade")
	}
	return out
}

// upgrades reports whether r asks for another protocol. An offer of h2c, which
// Java's client makes unasked, is just declined.
func upgrades(r *http.Request) bool {
	return slices.ContainsFunc(r.Header["Upgrade"], func(protocol string) bool {
		return !strings.EqualFold(protocol, "h2c")
	})
}

func (a *Authorizer) authorizeAll(id Identity, asked *request.Request) reason {
	if why := a.authorize(id, asked.Action, asked.Model); why != admitted {
		return why
	}
	for _, model := range asked.Others {
		if why := a.authorize(id, ActionChat, model); why != admitted {
			return why
		}
	}
	switch {
	case asked.Indirect && !a.config.AllowAnyModel:
		return otherModel
	case asked.Background && !asked.AllowBackground:
		return backgroundRequested
	}
	return admitted
}

func (a *Authorizer) listModels(w http.ResponseWriter, match route.Match, id Identity) *Refusal {
	var ids []string
	for _, model := range a.VisibleModels(id, nil) {
		ids = append(ids, model.ID)
	}
	switch {
	case match.Model != route.InPath:
		reply.Models(w, match.Format, ids)
	case slices.Contains(ids, match.PathModel):
		reply.Model(w, match.PathModel)
	case a.config.AllowAnyModel:
		return &Refusal{http.StatusNotFound, "model not listed for this token"}
	default:
		return a.refuse(otherModel)
	}
	return nil
}
