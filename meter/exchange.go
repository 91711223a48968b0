package meter

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/inbound"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/usagestore"
)

// exchange is one metered request, and the ResponseWriter that its handler gets.
type exchange struct {
	meter      *Meter
	request    *http.Request
	inbound    *inbound.Request
	id, keyID  string
	identified bool // by an authorizer
	started    time.Time

	// These are set by admit, before any other goroutine knows the exchange.
	requestedModel string
	hold           *limit.Hold // nil if no limit binds

	drain        drain
	storeContext context.Context
	relay

	recording sync.Once
	measuring sync.Once
	textBytes int64 // of the request; set by measuring

	// The handler's goroutine changes these. A shutdown and the store's notes read them too.
	mu          sync.Mutex
	attribution Attribution
	status      int              // zero until the answer begins
	answer      *response.Reader // set with status
	pace        pace
	timings     timings
}

func newExchange(m *Meter, w http.ResponseWriter, r *http.Request, q *inbound.Request, started time.Time) *exchange {
	id, identified := authorizer.FromContext(r.Context())
	x := &exchange{meter: m, request: r, inbound: q, id: usagestore.NewRequestID(), identified: identified, started: started}
	x.client, x.pace.last, x.requestedModel = w, started, q.Model
	x.attribution = Attribution{KeyID: id.KeyID, Provider: id.Provider, Region: q.Route.Region, RequestedModel: q.Model}
	if q == inbound.FromContext(r.Context()) {
		x.attribution.RequestedModel = authorizer.RequestedModel(r.Context())
	}
	if m.config.Attribute != nil {
		m.config.Attribute(r, &x.attribution)
	}
	x.keyID = x.attribution.KeyID

	x.storeContext = context.WithoutCancel(r.Context())
	x.drain.ctx, x.drain.cancel = context.WithCancelCause(context.WithValue(x.storeContext, inbound.MeterKey{}, x))
	return x
}

// run calls the handler.
func (x *exchange) run(next http.Handler) {
	x.mark(&x.timings.admitted)
	x.drain.watch(x.request.Context(), func() { x.clientLeft(x.request.Context().Err()) })
	x.inbound.Guard.OnJam(x.abort)
	x.Header()[requestIDHeader] = []string{x.id}

	// The handler gets copies, so that the client's own request is there for a second try.
	if x.mayAskForUsage() {
		withOption := x.inbound.Request
		withOption.AskForUsage()
		if refused := x.tryUsageOption(next, x.outgoing(&withOption)); !refused {
			return
		}
	}
	original := x.inbound.Request
	next.ServeHTTP(x, x.outgoing(&original))
}

// outgoing returns the request for the handler.
func (x *exchange) outgoing(q *request.Request) *http.Request {
	out := x.request.WithContext(x.drain.ctx)
	out.Header = maps.Clone(out.Header)
	delete(out.Header, "Accept-Encoding") // http.Transport then inflates for us
	q.Attach(out)
	return out
}

// clientLeft starts the drain. cause is the error of the client's context, or of a write to it.
func (x *exchange) clientLeft(cause error) {
	config := &x.meter.config
	x.mu.Lock()
	streams := x.inbound.Stream || x.answer != nil && x.answer.Streaming()
	x.mu.Unlock()

	x.meter.running.abandon(x)
	switch {
	case x.timedOut(cause):
		x.drain.begin(config.DrainTimeout, errTimedOut)
	case streams:
		x.drain.begin(config.DrainTimeout, errClientLeft)
	default:
		x.drain.begin(config.PlainDrainTimeout, errClientLeft)
	}
}

// timedOut reports whether it was the server, and not the client, that ended the request. A
// server's WriteTimeout ends the context just as a hang-up does.
func (x *exchange) timedOut(cause error) bool {
	server, _ := x.request.Context().Value(http.ServerContextKey).(*http.Server)
	return errors.Is(cause, context.DeadlineExceeded) || errors.Is(cause, http.ErrHandlerTimeout) ||
		server != nil && server.WriteTimeout > 0 && time.Since(x.inbound.Began) >= server.WriteTimeout*99/100
}

// cutOff ends the request for a shutdown, and returns once its event is stored.
func (x *exchange) cutOff() {
	x.drain.cancel(errCutOff)
	x.inbound.Guard.Interrupt()
	x.record(x.drain.ended())
}

// abort ends a request whose handler is stuck in a write that cannot be interrupted.
func (x *exchange) abort() {
	x.drain.cancel(errClientLeft)
	x.record(x.drain.ended())
}

// end is called when the handler is done.
func (x *exchange) end(returned bool) {
	cause := x.drain.ended()
	if cause == nil && !returned {
		cause = errAborted
	}
	rest, whole := x.closeAnswer()
	if cause == nil && !whole {
		cause = errAborted
	}
	x.record(cause)

	cutOff := errors.Is(cause, errCutOff) && !x.finished
	if !cutOff {
		x.send(rest)
	}
	switch {
	case !returned:
	case cutOff && x.status == 0:
		clear(x.Header())
		x.Header()[requestIDHeader] = []string{x.id}
		x.inbound.Refuse(x.client, x.request, *errShuttingDown)
	case (cutOff || !whole) && x.request.Context().Value(http.ServerContextKey) != nil:
		panic(http.ErrAbortHandler) // an answer that broke off must not reach the client as one that ended well
	}
}

// Identified implements inbound.Meter.
func (x *exchange) Identified() bool { return x.identified }

// RejectAsMisplaced implements inbound.Meter.
func (x *exchange) RejectAsMisplaced() { x.recording.Do(x.meter.noteMisplaced) }
