package meter

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/dialect"
)

// This file adds include_usage to a streamed chat without breaking it.

// mayAskForUsage reports whether the request lacks the option, its API has it, and nothing says
// that its upstream would refuse it.
func (x *exchange) mayAskForUsage() bool {
	q, provider := x.inbound, x.attribution.Provider
	listed := func(name string) bool { return strings.EqualFold(name, provider) }
	return q.Route.UsageOption && q.LacksUsageOption() &&
		!slices.ContainsFunc(x.meter.config.NoUsageOption, listed) && !dialect.RefusesUsageOption(provider, x.request, &q.Facts)
}

// tryUsageOption serves a request to which we have added the option. If the upstream refuses it
// for that, the client has seen nothing, and the request is to be served again without.
//
// The refusal is not remembered. A client that can provoke one could then turn the option off
// for everyone.
func (x *exchange) tryUsageOption(next http.Handler, out *http.Request) (again bool) {
	header := maps.Clone(x.Header())
	t := &trial{exchange: x}
	x.withhold = true
	defer t.release()
	next.ServeHTTP(t, out)

	refused := bytes.Contains(t.body, []byte("stream_options")) || bytes.Contains(t.body, []byte("include_usage"))
	if !refused || x.request.Context().Err() != nil || x.drain.ended() != nil {
		return false
	}
	x.meter.noteRefusedOption(x.attribution.Provider)
	t.held, x.withhold = 0, false
	clear(x.Header())
	maps.Copy(x.Header(), header)
	return true
}

// maxHeldError is far more than an error about one option takes.
const maxHeldError = 16 << 10

// trial is the ResponseWriter of such a request. It holds back an answer that says the request
// is invalid.
type trial struct {
	*exchange
	held int // the status of that answer, or zero
	body []byte
}

func (t *trial) WriteHeader(status int) {
	switch {
	case t.held != 0:
	case t.status == 0 && (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity):
		t.held = status
	default:
		t.exchange.WriteHeader(status)
	}
}

func (t *trial) Write(p []byte) (int, error) {
	if t.held != 0 && len(t.body)+len(p) <= maxHeldError {
		t.body = append(t.body, p...)
		return len(p), nil
	}
	t.release()
	return t.exchange.Write(p)
}

func (t *trial) Flush() {
	if t.held == 0 {
		t.exchange.Flush()
	}
}

// release passes on what is held.
func (t *trial) release() {
	if t.held == 0 {
		return
	}
	t.exchange.WriteHeader(t.held)
	_, _ = t.exchange.Write(t.body) // its only errors mean that nobody is listening
	t.held, t.body = 0, nil
}
