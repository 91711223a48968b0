package authorizer

import (
	"cmp"
	"context"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/inbound"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/tokenstore"
)

// Middleware passes a request on to next only if its token is valid, its route is
// known, and the token grants every model that it names. It answers model lists
// itself, and refuses in the error shape of the client's API.
//
// next gets a copy of the request without the client's credentials. Its body is
// the client's, byte for byte, except that a compressed one is inflated, and one
// without a model is given the token's default.
//
// A browser's CORS preflight has no token. It goes to next without a body or a query.
func (a *Authorizer) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route, _ := a.routes.Match(r.Method, r)
		q := a.reader.Begin(w, r, route)
		defer q.End()

		out, refusal := a.admit(q, r)
		switch {
		case refusal != nil:
			q.Refuse(q.Guard, r, dialect.Refusal{Status: refusal.Status, Message: refusal.Message})
		case out == nil: // it has been answered
		default:
			next.ServeHTTP(q.Guard, out)
		}
	})
}

// admit returns the request to pass on or why there is none, or else answers r itself.
func (a *Authorizer) admit(q *inbound.Request, r *http.Request) (*http.Request, *Refusal) {
	if meter, inside := r.Context().Value(inbound.MeterKey{}).(inbound.Meter); inside && !meter.Identified() {
		meter.RejectAsMisplaced()
		return nil, a.refuse(insideMeter)
	}
	if q.Route.Entry == nil && isPreflight(r) {
		return a.admitPreflight(q, r)
	}

	route := q.Route
	known := route.Entry != nil && !route.Unclean
	token, why := a.findToken(r, route)
	if known && route.Model == request.Anonymous && (route.AllowUpgrade || !upgrades(r)) {
		if route.Action == dialect.Heartbeat {
			q.Guard.DropBody(r)
			return nil, nil
		}
		return a.forwarded(r.Context(), q, r, token), nil
	}
	if why != admitted {
		return nil, a.refuse(why)
	}

	passed := &admission{Context: r.Context(), request: q}
	hash := tokenstore.HashToken(token)
	why = a.identify(r.Context(), hash, &passed.identity, true)
	switch {
	case why != admitted:
		return nil, a.refuse(why)
	case !known:
		return nil, a.refuse(unknownRoute)
	case upgrades(r) && !route.AllowUpgrade:
		return nil, a.refuse(upgradeRequested)
	case route.Action == dialect.Models:
		return nil, a.listModels(q, r, passed.identity)
	}

	if err := a.reader.Load(q, r, binary.LittleEndian.Uint64(hash[:])); err != nil {
		return nil, a.refuseUnreadable(err)
	}
	if route.Model.HasBody() {
		// The client chose how long its body took, and may have lost its token since.
		if why := a.identify(r.Context(), hash, &passed.identity, false); why != admitted {
			return nil, a.refuse(why)
		}
	}
	out := a.forwarded(passed, q, r, token)
	if refusal := a.checkRequest(r, out, passed); refusal != nil {
		return nil, refusal
	}
	q.Attach(out)
	return out, nil
}

// checkRequest holds what r asks for against what its token grants. out is the copy to pass on.
func (a *Authorizer) checkRequest(r, out *http.Request, passed *admission) *Refusal {
	q, id := passed.request, &passed.identity
	route := q.Route
	foreign := false
	check := func(model string) { foreign = foreign || id.grantedAs(route.Dialect, model) == "" }
	if err := q.Scan(r, check); err != nil {
		return a.refuseUnreadable(err)
	}

	anyModel := a.config.AllowAnyModel || id.Models.Any()
	switch {
	case q.Model != "":
		passed.model = id.grantedAs(route.Dialect, q.Model)
		foreign = foreign || passed.model == ""
	case !route.Model.HasBody() || route.Default == dialect.Optional:
	case id.Model != "" && route.Default == dialect.Assume:
		q.Model = id.Model
	case id.Model != "":
		q.SetModel(out, id.Model)
	case a.config.AllowAnyModel, anyModel && route.Default == dialect.Assume:
	case id.Models != tokenstore.Models{}:
		return a.refuse(noModel)
	default:
		foreign = true // the token grants nothing
	}
	passed.model = cmp.Or(passed.model, q.Model)

	switch {
	case route.Action == dialect.Manifest:
		return a.refuse(manifestHidden)
	case foreign && !a.config.AllowAnyModel, q.Indirect && !anyModel:
		return a.refuse(otherModel)
	case q.Background && !route.AllowBackground:
		return a.refuse(backgroundRequested)
	case q.OtherAccount:
		return a.refuse(otherAccount)
	case q.HidesUsage:
		return a.refuse(hiddenUsage)
	}
	return nil
}

// forwarded returns the copy of r that the next handler gets.
func (a *Authorizer) forwarded(ctx context.Context, q *inbound.Request, r *http.Request, token string) *http.Request {
	out := r.WithContext(ctx)
	out.Body = q.Guard.Body()
	a.stripCredentials(out, token, q.Route.Dialect)
	if !q.Route.AllowUpgrade {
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

const preflightMethod = "Access-Control-Request-Method"

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get(preflightMethod) != ""
}

// admitPreflight passes on what CORS needs of a preflight for a known route, and nothing else:
// whoever sent it has shown no token.
func (a *Authorizer) admitPreflight(q *inbound.Request, r *http.Request) (*http.Request, *Refusal) {
	route, known := a.routes.Match(strings.ToUpper(r.Header.Get(preflightMethod)), r)
	if !known || route.Unclean {
		return nil, a.refuse(unknownRoute)
	}
	q.Guard.DropBody(r)
	out := r.WithContext(r.Context())
	out.Header = http.Header{}
	for name, values := range r.Header {
		if name == "Origin" || name == "User-Agent" || strings.HasPrefix(name, "Access-Control-Request-") {
			out.Header[name] = slices.Clip(values)
		}
	}
	out.Body, out.GetBody, out.ContentLength, out.TransferEncoding, out.Trailer = http.NoBody, nil, 0, nil, nil
	request.SetQuery(out, "")
	return out, nil
}

func (a *Authorizer) listModels(q *inbound.Request, r *http.Request, id Identity) *Refusal {
	api, model := q.Route.Dialect, q.Route.PathModel
	q.Guard.DropBody(r)
	switch {
	case q.Route.Model != request.InPath:
		dialect.Reply(q.Guard, http.StatusOK, api.Models(r, visible(id, a.config.KnownModels)))
	case id.grantedAs(api, model) != "":
		dialect.Reply(q.Guard, http.StatusOK, api.Model(r, model))
	case a.config.AllowAnyModel:
		return &Refusal{http.StatusNotFound, "model not listed for this token"}
	default:
		return a.refuse(otherModel)
	}
	return nil
}
