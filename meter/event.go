package meter

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/answer"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/usagestore"
)

// UsageEstimated is the ErrorType of an event whose token counts, or one of them,
// are estimates: one token for four bytes of text.
const UsageEstimated = "usage_estimated"

// statusClientLeft is what proxies log for a client that left before the answer began.
const statusClientLeft = 499

// ending is how an answer ended.
type ending int

const (
	completed ending = iota
	abandoned        // the client left, and the drain ran out
	aborted          // the handler panicked, as a ReverseProxy does when its upstream breaks off
)

// record stores the exchange's event, once.
func (x *exchange) record(how ending) {
	if x.recorded {
		return
	}
	x.recorded = true

	var usage answer.Usage
	if x.answer != nil {
		usage = x.answer.Usage()
	} else {
		usage.InputMissing = true
	}
	id, _ := authorizer.FromContext(x.request.Context())
	event := usagestore.Event{
		CreatedAt:        time.Now(),
		RequestID:        x.id,
		APIFormat:        x.asked.Format,
		Endpoint:         x.request.URL.Path,
		APIKeyID:         id.KeyID,
		Provider:         id.Provider,
		Model:            cmp.Or(usage.Model, x.asked.Model),
		RequestedModel:   x.asked.Model,
		DurationMS:       time.Since(x.started).Milliseconds(),
		InputTokens:      usage.Input,
		OutputTokens:     usage.Output,
		ToolCalls:        usage.ToolCalls,
		CachedTokens:     usage.CacheRead,
		CacheWriteTokens: usage.CacheWrite,
		AudioSeconds:     usage.AudioSeconds,
	}
	if x.answer != nil && x.answer.Streaming() {
		event.ContentBytes = new(usage.ContentBytes)
	}
	if x.judge(&event, &usage, how) {
		x.estimate(&event, &usage)
		if x.asked.Documents {
			event.Documents = new(x.asked.DocumentCount)
		}
	}
	event.TotalTokens = event.InputTokens + event.OutputTokens
	x.meter.store(x.request, &event)
}

// judge sets the event's status and error, and reports whether the model did work
// that is to be billed even if its usage never came.
func (x *exchange) judge(event *usagestore.Event, usage *answer.Usage, how ending) (worked bool) {
	event.StatusCode = cmp.Or(x.status, http.StatusOK)
	// A handler whose upstream was cancelled writes nothing, or an error of its own.
	cancelled := x.drain.cutOff() && (x.status == 0 || x.status >= http.StatusInternalServerError)
	switch {
	case cancelled:
		event.StatusCode, event.ErrorMessage = statusClientLeft, "the client left before the answer began"
		return true
	case how == aborted && x.status == 0:
		event.StatusCode = http.StatusInternalServerError
		event.ErrorType, event.ErrorMessage = "aborted", "the handler panicked"
		return false
	case usage.Failed || !succeeded(x.status):
		event.ErrorType = cmp.Or(usage.FailureType, "upstream_error")
		event.ErrorMessage = cmp.Or(usage.FailureMessage, "the upstream reported an error")
		if x.status == http.StatusUnauthorized || x.status == http.StatusForbidden {
			event.ErrorMessage = http.StatusText(x.status) // the upstream's may quote a key
		}
		return succeeded(x.status) && usage.GeneratedBytes > 0
	case how == aborted:
		event.ErrorType, event.ErrorMessage = "aborted", "the answer broke off"
		return true
	case how == abandoned:
		event.ErrorMessage = "the client left before the answer ended"
	}
	event.OK = true
	return true
}

// estimate fills in the counts that the answer did not report.
func (x *exchange) estimate(event *usagestore.Event, usage *answer.Usage) {
	if !usage.InputMissing && !usage.OutputMissing {
		return
	}
	if usage.InputMissing {
		event.InputTokens = tokensIn(x.asked.TextBytes())
	}
	if usage.OutputMissing {
		event.OutputTokens = max(event.OutputTokens, tokensIn(usage.GeneratedBytes))
	}
	event.ErrorType = UsageEstimated
	event.ErrorMessage = cmp.Or(event.ErrorMessage, "the answer did not report its usage")
	x.meter.counts.estimated.Add(1)
}

func tokensIn(textBytes int64) int64 {
	return max((textBytes+request.BytesPerToken-1)/request.BytesPerToken, 1)
}

// store prices, amends and stores an event. Whatever fails, the client is unaffected
// and the event is not lost in silence.
func (m *Meter) store(r *http.Request, event *usagestore.Event) {
	m.counts.events.Add(1)
	priced := false
	m.guard("Price", event, func() { priced = m.price(event) })
	if m.config.Amend != nil {
		m.guard("Amend", event, func() { m.config.Amend(r, event) })
	}
	if !priced && event.CostTotalUSD == 0 && (event.OK || event.TotalTokens > 0) {
		m.noteUnpriced(event)
	}
	if event.APIKeyID == "" {
		m.noteUnattributed()
	}

	stored := false
	m.guard("Store", event, func() {
		_, err := m.config.Store.Store(context.WithoutCancel(r.Context()), *event)
		if stored = err == nil; !stored {
			m.config.Logger.Error("usage event lost", "request_id", event.RequestID, "error", err, "event", *event)
		}
	})
	if !stored {
		m.counts.lost.Add(1)
	}
}

func (m *Meter) guard(name string, event *usagestore.Event, call func()) {
	defer func() {
		if p := recover(); p != nil {
			m.config.Logger.Error("meter: Config."+name+" panicked", "panic", p, "event", *event)
		}
	}()
	call()
}
