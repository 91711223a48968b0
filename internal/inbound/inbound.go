// Package inbound is what the authorizer and the meter share: the limits on a client's
// request, and the one reading of it, which the first of them hands to the second.
package inbound

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/stall"
)

// Limits are the fields of those names in a middleware's Config.
type Limits struct {
	MaxBodyBytes, MaxBodyMemory int64
	StallTimeout                time.Duration
}

// Reader reads the requests of one middleware.
type Reader struct {
	limits Limits
	budget *request.Budget
}

// NewReader checks the limits, and applies their defaults.
func NewReader(l Limits) (*Reader, error) {
	l.MaxBodyBytes = cmp.Or(l.MaxBodyBytes, 64<<20)
	l.MaxBodyMemory = cmp.Or(l.MaxBodyMemory, max(512<<20, 4*min(l.MaxBodyBytes, 1<<58)))
	l.StallTimeout = cmp.Or(l.StallTimeout, 30*time.Second)
	switch {
	case l.MaxBodyBytes < 0:
		return nil, errors.New("Config.MaxBodyBytes is negative")
	case l.MaxBodyMemory < min(l.MaxBodyBytes, 1<<58):
		return nil, errors.New("Config.MaxBodyMemory is less than Config.MaxBodyBytes")
	case l.StallTimeout < time.Millisecond:
		return nil, errors.New("Config.StallTimeout is less than a millisecond")
	}
	l.MaxBodyBytes = min(l.MaxBodyBytes, 1<<58) // so that sizes cannot overflow
	return &Reader{l, request.NewBudget(l.MaxBodyMemory)}, nil
}

// Request is a request that a middleware has taken up.
type Request struct {
	request.Request
	Route dialect.Match
	// Began is when the middleware took the request up, before its body had arrived.
	Began time.Time
	// Guard cuts off a client that stalls. Answers go through it.
	Guard *stall.Guard

	data  []byte
	claim request.Claim
}

// Begin takes r up. Its route has no Entry if it is not known. Call End when it has been served.
func (rd *Reader) Begin(w http.ResponseWriter, r *http.Request, route dialect.Match) *Request {
	return &Request{Route: route, Began: time.Now(), Guard: stall.Watch(w, r, rd.limits.StallTimeout)}
}

// Load reads the body, if the route has one. Requests of one owner share a part of the memory
// for bodies.
func (rd *Reader) Load(q *Request, r *http.Request, owner uint64) (err *request.Error) {
	if q.Route.Model.HasBody() {
		q.claim = rd.budget.Claim(r.Context(), owner)
		q.data, err = request.Load(r, q.Guard.Body(), rd.limits.MaxBodyBytes, &q.claim)
	}
	return err
}

// Scan finds out what the loaded request asks for. It calls other for every model that is named
// outside the route's own place.
func (q *Request) Scan(r *http.Request, other func(model string)) *request.Error {
	err := q.Request.Scan(r, q.data, q.Route.Spec(), q.Route.PathModel, other)
	if streams := q.Route.Streams; streams == dialect.Always || streams == dialect.Never {
		q.Stream = streams == dialect.Always
	}
	return err
}

// End frees what the request holds.
func (q *Request) End() {
	q.claim.Release()
	q.Guard.Close()
}

// Refuse answers r with an error, without waiting for the rest of its body.
func (q *Request) Refuse(w http.ResponseWriter, r *http.Request, refusal dialect.Refusal) {
	q.Guard.DropBody(r)
	q.Route.API(r).Refuse(w, refusal)
}

// Key is the context key of the [*Request] that an earlier middleware has read.
type Key struct{}

// FromContext returns that request, or nil. It must not be changed.
func FromContext(ctx context.Context) *Request {
	q, _ := ctx.Value(Key{}).(*Request)
	return q
}

// MisplacedMeter is the error of a meter that is wrapped around the authorizer.
const MisplacedMeter = "the meter is wrapped around the authorizer, and so cannot know whom to bill; " +
	"write auth.Middleware(metering.Middleware(handler))"

// MeterKey is the context key of the [Meter] of a request.
type MeterKey struct{}

// Meter is a meter's record of a request under way.
type Meter interface {
	// Identified reports whether an authorizer outside the meter has said whom to bill.
	Identified() bool
	// RejectAsMisplaced is called by an authorizer inside the meter if none has. It logs the
	// fault, and the request gets no event.
	RejectAsMisplaced()
}
