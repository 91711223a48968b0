// Package sdk_test drives the whole chain with the providers' own Go clients.
package sdk_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
)

const (
	token = "tg_the-clients-own-token"
	model = "org/m1:8b"
)

// proxy is the authorizer, the meter and a ReverseProxy, before a scripted upstream.
type proxy struct {
	*httptest.Server
	tokens  *memory.Store
	model   string // that the token grants
	events  chan usagestore.Event
	answers chan http.HandlerFunc
}

func (p *proxy) Store(_ context.Context, e usagestore.Event) (usagestore.Result, error) {
	p.events <- e
	return usagestore.Result{}, nil
}

// grant chooses the token's model. Call it before the first request.
func (p *proxy) grant(model string) {
	p.model = model
	p.tokens.Add(token, tokenstore.Row{Model: model, KeyID: "k"})
}

func overBothProtocols(t *testing.T, test func(*testing.T, *proxy)) {
	t.Helper()
	for _, major := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", major), func(t *testing.T) {
			p := &proxy{tokens: memory.New(), events: make(chan usagestore.Event, 10), answers: make(chan http.HandlerFunc, 1)}
			p.grant(model)
			serve := func(handler http.Handler) *httptest.Server {
				server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					assert.Equal(t, major, r.ProtoMajor)
					handler.ServeHTTP(w, r)
				}))
				server.EnableHTTP2 = major == 2
				server.StartTLS()
				t.Cleanup(server.Close)
				return server
			}

			upstream := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				assert.NotContains(t, fmt.Sprint(r.Header, r.URL), token)
				assert.Empty(t, r.Header.Get("OpenAI-Organization"))
				select {
				case answer := <-p.answers:
					answer(w, r)
				default:
					t.Error("the upstream was called for", r.URL)
				}
			}))
			target, err := url.Parse(upstream.URL)
			require.NoError(t, err)
			forward := httputil.NewSingleHostReverseProxy(target)
			forward.Transport = upstream.Client().Transport

			auth, err := authorizer.New(authorizer.Config{Store: p.tokens})
			require.NoError(t, err)
			metering, err := meter.New(meter.Config{Store: p, Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			p.Server = serve(auth.Middleware(metering.Middleware(forward)))
			test(t, p)
			assert.Empty(t, p.events, "events that no call accounts for")
		})
	}
}

// answer scripts the upstream's next answer, which it flushes piece by piece.
func (p *proxy) answer(contentType string, pieces ...string) {
	p.answers <- func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", contentType)
		for _, piece := range pieces {
			if strings.Contains(piece, `"choices":[],"usage"`) && !strings.Contains(string(body), `"include_usage":true`) {
				continue // as OpenAI does
			}
			_, _ = io.WriteString(w, piece)
			w.(http.Flusher).Flush()
		}
	}
}

func (p *proxy) answerJSON(body string) { p.answer("application/json", body) }

func (p *proxy) answerEvents(events ...string) {
	for i, data := range events {
		events[i] = "data: " + data + "\n\n"
		if named := (struct{ Type string }{}); json.Unmarshal([]byte(data), &named) == nil && named.Type != "" {
			events[i] = "event: " + named.Type + "\n" + events[i]
		}
	}
	p.answer("text/event-stream", events...)
}

// usage is what an SDK saw.
type usage struct{ input, output, cached, toolCalls int64 }

// assertRecorded does not wait: whoever has a whole answer has an event.
func (p *proxy) assertRecorded(t *testing.T, seen usage) usagestore.Event {
	t.Helper()
	require.Len(t, p.events, 1)
	e := <-p.events
	recorded := usage{input: e.InputTokens, output: e.OutputTokens, toolCalls: e.ToolCalls}
	if e.CachedTokens != nil {
		recorded.cached = *e.CachedTokens
	}
	assert.Positive(t, seen.input)
	assert.Equal(t, seen, recorded)
	assert.True(t, e.OK)
	assert.Empty(t, e.ErrorType)
	assert.Equal(t, p.model, e.RequestedModel)
	return e
}

// eachRefusal calls check in the states that get 403, 503 and 401.
func (p *proxy) eachRefusal(check func(model string, status int, message string)) {
	check("other", http.StatusForbidden, "forbidden: model not allowed for this token")
	p.tokens.Disconnect()
	check(p.model, http.StatusServiceUnavailable, "token check unavailable")
	p.tokens.Reconnect()
	p.tokens.Revoke(token)
	check(p.model, http.StatusUnauthorized, "unauthorized")
}
