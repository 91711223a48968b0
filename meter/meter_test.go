package meter_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	chat       = "/v1/chat/completions"
	jsonType   = "application/json"
	sseType    = "text/event-stream; charset=utf-8"
	ndjsonType = "application/x-ndjson"

	plainRequest  = `{"model":"A"}`
	streamRequest = `{"model":"A","stream":true}`

	plainAnswer  = `{"model":"A-1","choices":[{"message":{"content":"hi"}}],"usage":{"prompt_tokens":7,"completion_tokens":3}}`
	contentChunk = `data: {"choices":[{"delta":{"content":"four"}}],"usage":null}` + "\n\n"
	usageChunk   = `data: {"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":3}}` + "\n\n"
	doneChunk    = "data: [DONE]\n\n"
)

type recorder struct {
	mu      sync.Mutex
	events  []usagestore.Event
	onStore func() error
}

func (r *recorder) Store(ctx context.Context, event usagestore.Event) (usagestore.Result, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return usagestore.Result{}, ctx.Err()
	}
	r.events = append(r.events, event)
	if r.onStore != nil {
		return usagestore.Result{}, r.onStore()
	}
	return usagestore.Result{}, nil
}

func (r *recorder) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.events)
}

// chain is a meter behind an authorizer, where the token T is good for model A.
type chain struct {
	*recorder
	meter  *meter.Meter
	auth   *authorizer.Authorizer
	tokens *memory.Store
}

func newChain(t testing.TB, config meter.Config) chain {
	t.Helper()
	tokens := memory.New()
	tokens.Add("T", tokenstore.Row{Model: "A", Provider: "p", KeyID: "k"})
	auth, err := authorizer.New(authorizer.Config{Store: tokens, Routes: config.Routes})
	require.NoError(t, err)
	store := &recorder{}
	config.Store, config.Logger = store, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	m, err := meter.New(config)
	require.NoError(t, err)
	return chain{store, m, auth, tokens}
}

func (c chain) around(next http.Handler) http.Handler {
	return c.auth.Middleware(c.meter.Middleware(next))
}

func (c chain) serve(r *http.Request, next http.HandlerFunc) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	c.around(next).ServeHTTP(w, r)
	return w
}

func (c chain) only(t *testing.T) usagestore.Event {
	t.Helper()
	require.Equal(t, 1, c.count())
	return c.events[0]
}

func post(path, body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.Header.Set("X-Api-Key", "T")
	return r
}

// answering returns a handler that writes each piece on its own.
func answering(contentType string, pieces ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for _, piece := range pieces {
			_, _ = io.WriteString(w, piece)
		}
	}
}

func TestTheEventOfARequest(t *testing.T) {
	c := newChain(t, meter.Config{Amend: func(r *http.Request, e *usagestore.Event) { e.NodeID = r.Host }})
	w := c.serve(post(chat+"?secret=1", `{}`), answering(jsonType, plainAnswer))
	assert.Equal(t, plainAnswer, w.Body.String()) //nolint:testifylint // the bytes count

	e := c.only(t)
	assert.False(t, e.CreatedAt.IsZero())
	assert.Equal(t, usagestore.Event{
		CreatedAt: e.CreatedAt, DurationMS: e.DurationMS, RequestID: w.Header().Get("X-Request-Id"),
		APIFormat: "openai", Endpoint: chat, APIKeyID: "k", Provider: "p", Model: "A-1", RequestedModel: "A", NodeID: "example.com",
		StatusCode: 200, OK: true, InputTokens: 7, OutputTokens: 3, TotalTokens: 10,
	}, e)
}

func TestTheRequestIDIsOurs(t *testing.T) {
	c := newChain(t, meter.Config{})
	ids := map[string]bool{}
	for i := range 3 {
		r := post(chat, plainRequest)
		r.Header.Set("X-Request-Id", "same")
		w := c.serve(r, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Add("X-Request-Id", "upstream's")
			answering(jsonType, plainAnswer)(w, r)
		})
		assert.Equal(t, []string{c.events[i].RequestID}, w.Header()["X-Request-Id"])
		assert.Equal(t, "upstream's", w.Header().Get("X-Upstream-Request-Id"))
		ids[c.events[i].RequestID] = true
	}
	assert.Len(t, ids, 3)
}

func TestWhatRunsNoModelHasNoEvent(t *testing.T) {
	c := newChain(t, meter.Config{Routes: []authorizer.Route{{Method: "POST", Path: "/free", Model: authorizer.ModelInJSON, Unmetered: true}}})
	for _, path := range []string{"/v1/messages/count_tokens", "/api/show", "/free"} {
		assert.Equal(t, 200, c.serve(post(path, plainRequest), answering(jsonType, `{"input_tokens":9}`)).Code)
	}
	assert.Equal(t, 403, c.serve(post(chat, `{"model":"B"}`), nil).Code)
	assert.Zero(t, c.count())
}

func TestCosts(t *testing.T) {
	var log testserver.Log
	prices := map[string]meter.Price{
		"p/A":       {Input: 2, Output: 10, CacheRead: new(0.2)},
		"p/A-large": {Input: 20, CacheWrite: new(25.0)},
		"p/A-audio": {AudioMinute: 0.006},
		"p/A-rank":  {Document: 0.001},
	}
	c := newChain(t, meter.Config{Logger: log.Logger(), Price: func(provider, model string) (meter.Price, bool) {
		price, ok := prices[provider+"/"+model]
		return price, ok
	}})
	for i, want := range []struct {
		answer string
		total  float64
	}{
		{`{"usage":{"prompt_tokens":1000,"prompt_tokens_details":{"cached_tokens":800}}}`, 0.00056},
		{`{"model":"A-2027","usage":{"input_tokens":100,"cache_creation_input_tokens":400,"output_tokens":50}}`, 0.0015},
		{`{"model":"A-large","usage":{"input_tokens":1000,"cache_creation_input_tokens":200}}`, 0.025},
		{`{"model":"A-audio","usage":{"seconds":30}}`, 0.003},
		{`{"model":"A-audio","text":"` + strings.Repeat("x", 840) + `"}`, 0.006},
		{`{"model":"A-rank","meta":{"billed_units":{"search_units":1}}}`, 0.002},
	} {
		c.serve(post("/v1/rerank", `{"documents":["a",{"text":"b"}]}`), answering(jsonType, want.answer))
		assert.InDelta(t, want.total, c.events[i].CostTotalUSD, 1e-12, want.answer)
	}
	assert.InDelta(t, 0.0004, c.events[0].CostInputUSD, 1e-12)
	assert.InDelta(t, 0.00016, *c.events[0].CostCacheReadUSD, 1e-12)
	assert.Nil(t, c.events[0].CostCacheWriteUSD)
	assert.InDelta(t, 0.0008, *c.events[1].CostCacheWriteUSD, 1e-12)
	assert.InDelta(t, 0.0005, c.events[1].CostOutputUSD, 1e-12)
	assert.Empty(t, log.String())

	clear(prices)
	for range 3 {
		c.serve(post(chat, plainRequest), answering(jsonType, plainAnswer))
	}
	assert.Equal(t, meter.Stats{Events: 9, Estimated: 1, Unpriced: 3}, c.meter.Stats())
	assert.Equal(t, 1, log.Count("has no price"))
}

func TestWithoutTheAuthorizer(t *testing.T) {
	var log testserver.Log
	c := newChain(t, meter.Config{Logger: log.Logger(), MaxBodyBytes: 100})
	serve := func(r *http.Request) (status int, body string) {
		w := httptest.NewRecorder()
		c.meter.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			got, _ := io.ReadAll(r.Body)
			body = string(got)
			assert.Equal(t, "T", r.Header.Get("X-Api-Key"))
			answering(jsonType, plainAnswer)(w, r)
		})).ServeHTTP(w, r)
		return w.Code, body
	}

	for _, path := range []string{chat, "/v1//chat/completions/", "/health"} {
		status, body := serve(post(path, plainRequest))
		assert.Equal(t, 200, status)
		assert.Equal(t, plainRequest, body) //nolint:testifylint // the bytes count
	}
	for body, want := range map[string]int{`{"Stream":true}`: 400, strings.Repeat(" ", 101): 413} {
		status, _ := serve(post(chat, body))
		assert.Equal(t, want, status)
	}
	require.Equal(t, 2, c.count())
	assert.Equal(t, "A", c.events[0].RequestedModel)
	assert.EqualValues(t, 2, c.meter.Stats().WithoutKeyID)
	assert.Equal(t, 1, log.Count("no key id"))
}

func TestABodyThatAMiddlewareReplacedIsReadAgain(t *testing.T) {
	c := newChain(t, meter.Config{})
	var body []byte
	metered := c.meter.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { body, _ = io.ReadAll(r.Body) }))
	c.auth.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = io.NopCloser(strings.NewReader(`{"model":"A-routed"}`))
		metered.ServeHTTP(w, r)
	})).ServeHTTP(httptest.NewRecorder(), post(chat, plainRequest))
	assert.JSONEq(t, `{"model":"A-routed"}`, string(body))
	assert.Equal(t, "A-routed", c.only(t).RequestedModel)
}

func TestFailuresOfTheStoreOrOfCallbacksDoNotReachTheClient(t *testing.T) {
	for _, fail := range []func() error{func() error { return errors.New("disk on fire") }, func() error { panic("disk on fire") }} {
		var log testserver.Log
		c := newChain(t, meter.Config{
			Logger: log.Logger(),
			Price:  func(string, string) (meter.Price, bool) { panic("no prices") },
			Amend:  func(*http.Request, *usagestore.Event) { panic("no amends") },
		})
		c.onStore = fail
		assert.JSONEq(t, plainAnswer, c.serve(post(chat, plainRequest), answering(jsonType, plainAnswer)).Body.String())
		assert.Equal(t, 1, c.count())
		assert.Regexp(t, `disk on fire.*\\"total_tokens\\":10`, log.String())
		assert.EqualValues(t, 1, c.meter.Stats().Lost)
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	for want, config := range map[string]meter.Config{
		"Config.Store":        {},
		"Config.Limits":       {Store: &recorder{}, Limits: (*limit.Limiter)(nil)},
		"Config.DrainTimeout": {Store: &recorder{}, DrainTimeout: -1},
		"Config.MaxBodyBytes": {Store: &recorder{}, MaxBodyBytes: -1},
		"Config.Routes[0]":    {Store: &recorder{}, Routes: []authorizer.Route{{}}},
	} {
		_, err := meter.New(config)
		assert.ErrorContains(t, err, want)
	}
}

func TestAMeterAroundTheAuthorizerIsAnErrorThatNamesTheFix(t *testing.T) {
	var log testserver.Log
	c := newChain(t, meter.Config{Logger: log.Logger()})
	for range 2 {
		w := httptest.NewRecorder()
		c.meter.Middleware(c.auth.Middleware(nil)).ServeHTTP(w, post(chat, plainRequest))
		assert.Equal(t, http.StatusInternalServerError, w.Code)
		assert.Contains(t, w.Body.String(), "auth.Middleware(metering.Middleware(handler))")
	}
	assert.Zero(t, c.count())
	assert.Equal(t, 1, log.Count("level=ERROR"))
	assert.Equal(t, 1, log.Count("\n"))
}
