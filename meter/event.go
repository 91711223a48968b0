package meter

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/response"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/usagestore"
)

// UsageEstimated is the ErrorType of an event whose token counts, or one of them,
// are estimates: one token for four bytes of text.
const UsageEstimated = "usage_estimated"

// statusClientLeft is what proxies log for a client that left before the answer began.
const statusClientLeft = 499

// Further causes for which an answer ends early.
var (
	errAborted = errors.New("the answer broke off") // the handler panicked, as a ReverseProxy does then
	errKilled  = errors.New("the proxy stopped")
)

// draft is an event in the making, and what is known of its request at one moment.
type draft struct {
	*exchange
	event usagestore.Event

	ended        time.Time
	marked       timings
	attribution  Attribution
	status       int
	usage        response.Usage
	streamed     bool
	showsThought bool
	hidden       int64 // tokens of reasoning, by the pace of the stream

	estimated bool
	// unpriced is the model, if any, for which there is no price.
	unpriced *string
}

// isUnpriced reports whether work went without its price. A moderation that names no model has
// none to price.
func (d *draft) isUnpriced() bool {
	return d.unpriced != nil && *d.unpriced != "" && (d.event.OK || d.event.TotalTokens > 0)
}

// record stores the exchange's event, once. cause is why the answer has ended early, or nil.
func (x *exchange) record(cause error) {
	x.recording.Do(func() {
		m, d := x.meter, x.draft(cause)
		event := &d.event
		if m.config.Amend != nil {
			cost, pricing := event.CostTotalUSD, event.Pricing
			m.guard("Amend", event, func() { m.config.Amend(x.request, event) })
			if event.CostTotalUSD != cost && event.Pricing == pricing {
				event.Pricing, d.unpriced = "amended", nil
			}
		}
		if m.config.Limits != nil {
			event.APIKeyID, event.RequestedModel = x.keyID, x.requestedModel
		}
		m.count(d)
		stored := m.store(x.storeContext, event)
		x.hold.Settle(limit.Amount{USD: event.CostTotalUSD, Tokens: event.TotalTokens})
		m.observe(d, stored)
	})
}

// interruptedEvent is the event to recover should the process die now.
func (x *exchange) interruptedEvent() usagestore.Event { return x.draft(errKilled).event }

func (x *exchange) draft(cause error) *draft {
	d, now := &draft{exchange: x}, time.Now()
	x.mu.Lock()
	d.attribution, d.status = x.attribution, x.status
	d.ended, d.marked = now, x.timings
	d.usage.InputMissing = true
	if x.answer != nil {
		d.usage, d.streamed = x.answer.Usage(), x.answer.Streaming()
		d.showsThought = x.answer.ShowsReasoning()
	}
	if x.inbound.Reasoning || d.showsThought {
		d.hidden = x.pace.hiddenTokens(now)
	}
	x.mu.Unlock()

	q := x.inbound
	d.event = usagestore.Event{
		CreatedAt:      now,
		RequestID:      x.id,
		APIFormat:      q.Route.Format,
		Endpoint:       x.request.URL.Path,
		APIKeyID:       x.keyID,
		EndUser:        q.EndUser,
		Provider:       d.attribution.Provider,
		Model:          cmp.Or(d.usage.Model, d.attribution.Model, q.Model),
		RequestedModel: x.requestedModel,
		DurationMS:     now.Sub(x.started).Milliseconds(),
		ToolCalls:      d.usage.ToolCalls,
	}
	worked := d.setOutcome(cause)
	quote := d.findPrice()
	if worked {
		d.completeUsage(cause, &quote)
	}
	d.setCounts()
	d.setCosts(&quote)

	if d.estimated {
		d.event.ErrorType = UsageEstimated
		d.event.ErrorMessage = cmp.Or(d.event.ErrorMessage, "the answer did not report its usage")
	}
	d.nameUpstreamCode()
	return d
}

// setOutcome sets the event's status and error, and reports whether the model did work that is
// to be billed even if its usage never came.
func (d *draft) setOutcome(cause error) (worked bool) {
	e, usage := &d.event, &d.usage
	e.StatusCode = cmp.Or(d.status, http.StatusOK)
	early, stopped := endings[cause]
	// A handler whose upstream was cancelled writes nothing, or an error of its own.
	unanswered := d.status == 0 || d.status >= http.StatusInternalServerError && early.cancels

	switch {
	case errors.Is(cause, errAborted) && d.status == 0:
		e.StatusCode, e.ErrorType, e.ErrorMessage = http.StatusInternalServerError, "aborted", "the handler panicked"
		return false
	case stopped && unanswered:
		e.StatusCode, e.ErrorType, e.ErrorMessage = early.status, early.kind, cause.Error()+" before the answer began"
		usage.InputMissing, usage.Failed = true, false
	case usage.Failed || !succeeded(d.status):
		e.ErrorType = cmp.Or(usage.FailureType, usage.FailureCode, "upstream_error")
		e.ErrorMessage = cmp.Or(usage.FailureMessage, "the upstream reported an error")
		if d.status == http.StatusUnauthorized || d.status == http.StatusForbidden {
			e.ErrorMessage = http.StatusText(d.status) // the upstream's may quote a key
		}
		return succeeded(d.status) && (usage.GeneratedBytes > 0 || d.showsThought)
	case errors.Is(cause, errAborted):
		e.ErrorType, e.ErrorMessage = "aborted", cause.Error()
	case stopped:
		e.OK, e.ErrorType, e.ErrorMessage = early.kind == "", early.kind, cause.Error()+" before the answer ended"
	case d.streamed && !usage.Complete && !d.inbound.Route.OpenEnded:
		e.ErrorType, e.ErrorMessage = "incomplete", "the stream ended before its last event"
	default:
		e.OK = true
	}
	return true
}

// endings describes the causes for which we stop listening to an answer.
var endings = map[error]struct {
	status  int    // if no answer had begun
	kind    string // the ErrorType; without one, the answer counts as a success so far
	cancels bool   // the handler has been told
}{
	errClientLeft: {statusClientLeft, "", true},
	errTimedOut:   {http.StatusGatewayTimeout, "timeout", true},
	errCutOff:     {http.StatusServiceUnavailable, "shutdown", false}, // its handler's error is not let through
	errKilled:     {http.StatusServiceUnavailable, "interrupted", false},
}

// nameUpstreamCode keeps the type and code of an error that came in an answer with status 200.
// They go before the ErrorMessage, unless they are the ErrorType already.
func (d *draft) nameUpstreamCode() {
	if !d.usage.Failed || !succeeded(d.status) {
		return
	}
	codes := slices.DeleteFunc(slices.Compact([]string{d.usage.FailureType, d.usage.FailureCode}), func(code string) bool {
		return code == "" || code == d.event.ErrorType
	})
	d.event.ErrorMessage = strings.Join(append(codes, d.event.ErrorMessage), ": ")
}

// setCounts adds the answer's steps up.
func (d *draft) setCounts() {
	e, u := &d.event, &d.usage
	e.InputTokens, e.OutputTokens = u.Input, u.Output
	read, written := u.CacheRead, u.CacheWrite
	for _, step := range u.Steps {
		e.InputTokens, e.OutputTokens = e.InputTokens+step.Input, e.OutputTokens+step.Output
		read, written = read+step.CacheRead, written+step.CacheWrite
	}
	e.TotalTokens = e.InputTokens + e.OutputTokens
	e.CachedTokens = measured(read, u.HasCacheRead || read > 0)
	e.CacheWriteTokens = measured(written, u.HasCacheWrite || written > 0)
	e.AudioSeconds = measured(u.AudioSeconds, u.HasSeconds)
	e.ContentBytes = measured(u.ContentBytes, d.streamed)
}

// measured returns the value of a column in which NULL means "not measured".
func measured[N int64 | float64](n N, known bool) *N {
	if !known {
		return nil
	}
	return new(n)
}
