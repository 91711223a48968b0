package authorizer

import (
	"net/http"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/inbound"
	"github.com/tollgate/tollgate/internal/request"
)

// Refusal is the only error that [Authorizer.Identify] and [Authorizer.Authorize]
// return. Its message names no token and no model, and is meant for the client.
type Refusal struct {
	Status  int
	Message string
}

// Error returns the message.
func (r *Refusal) Error() string { return r.Message }

// reason is why a request is refused. Clients are told less than logs and
// counters are: every 401 looks the same.
type reason int

const (
	admitted reason = iota
	noToken
	severalTokens
	unknownToken
	expiredToken
	storeUnavailable
	requestCancelled
	otherModel
	manifestHidden
	unknownRoute
	upgradeRequested
	backgroundRequested
	otherAccount
	hiddenUsage
	noModel
	unreadableRequest
	noBodyMemory
	insideMeter
	reasonCount
)

var (
	unauthorized = Refusal{http.StatusUnauthorized, "unauthorized"}
	unavailable  = Refusal{http.StatusServiceUnavailable, "token check unavailable"}
)

func forbidden(what string) Refusal { return Refusal{http.StatusForbidden, "forbidden: " + what} }

var reasons = [reasonCount]struct {
	name    string
	refusal Refusal
}{
	noToken:             {"no_token", unauthorized},
	severalTokens:       {"several_tokens", unauthorized},
	unknownToken:        {"unknown_token", unauthorized},
	expiredToken:        {"expired_token", unauthorized},
	storeUnavailable:    {"store_unavailable", unavailable},
	requestCancelled:    {"request_cancelled", unavailable},
	otherModel:          {"other_model", forbidden("model not allowed for this token")},
	manifestHidden:      {"manifest", forbidden("not available with token auth")},
	unknownRoute:        {"unknown_route", forbidden("route not available with token auth")},
	upgradeRequested:    {"upgrade", forbidden("upgrades are not available with token auth")},
	backgroundRequested: {"background", forbidden("background responses are not available with token auth")},
	otherAccount:        {"other_account", forbidden("a request cannot choose who pays with token auth")},
	hiddenUsage:         {"hidden_usage", forbidden("a request cannot choose the fields of its answer with token auth")},
	noModel:             {"no_model", Refusal{http.StatusBadRequest, "invalid request: it must name a model, since this token has no default"}},
	unreadableRequest:   {name: "unreadable_request"}, // the refusal gives the cause
	noBodyMemory:        {name: "body_memory"},
	insideMeter:         {"inside_meter", Refusal{http.StatusInternalServerError, inbound.MisplacedMeter}},
}

// refuse counts and logs a refusal, and returns it.
func (a *Authorizer) refuse(why reason) *Refusal {
	a.counts.refusals[why].Add(1)
	a.config.Logger.Debug("token check: " + reasons[why].name)
	refusal := reasons[why].refusal
	return &refusal
}

func (a *Authorizer) refuseUnreadable(err *request.Error) *Refusal {
	why := unreadableRequest
	if err.Status == http.StatusServiceUnavailable {
		why = noBodyMemory
	}
	refusal := a.refuse(why)
	refusal.Status, refusal.Message = err.Status, err.Message
	return refusal
}

// Refuse answers r with an error that its client's SDK can parse. It is for the
// refusals and failures of your own handlers, such as a ReverseProxy's ErrorHandler:
// Ollama's client takes an error without a body for a success. A 402 and a 429 get the
// types that the API has for a spent budget and for a rate limit.
func Refuse(w http.ResponseWriter, r *http.Request, status int, message string) {
	var route dialect.Match
	if q := inbound.FromContext(r.Context()); q != nil {
		route = q.Route
	} else {
		route, _ = dialect.BuiltIn().Match(r.Method, r)
	}
	route.API(r).Refuse(w, dialect.Refusal{Status: status, Message: message})
}
