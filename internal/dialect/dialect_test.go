package dialect_test

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

// The tests of a dialect go through both middlewares, as a client and an upstream see them.

const (
	jsonType = "application/json"
	sseType  = "text/event-stream"
	chatPath = "/v1/chat/completions"
)

// call is one request, and what its upstream answers.
type call struct {
	target string // a path, which is posted to, or "METHOD /path"
	body   string // by default {}
	header http.Header
	token  tokenstore.Row // by default for the model A
	routes []authorizer.Route
	price  func(provider, model string) (meter.Price, bool)

	status       int
	contentType  string
	answerHeader http.Header
	answer       string
	pieceSize    int
}

// outcome is what the client, the upstream and the store got.
type outcome struct {
	*httptest.ResponseRecorder
	upstream     *http.Request // nil if the request did not pass
	upstreamBody string
	events       []usagestore.Event
}

func (c call) do(t testing.TB) (o outcome) {
	t.Helper()
	tokens, usage := memory.New(), usagetest.New()
	tokens.Add("T", cmp.Or(c.token, tokenstore.Row{Model: "A"}))
	auth, err := authorizer.New(authorizer.Config{Store: tokens, Routes: c.routes})
	require.NoError(t, err)
	metering, err := meter.New(meter.Config{Store: usage, Price: c.price, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)

	method, path, explicit := strings.Cut(c.target, " ")
	if !explicit {
		method, path = http.MethodPost, c.target
	}
	r := httptest.NewRequest(method, path, strings.NewReader(cmp.Or(c.body, "{}")))
	if r.Header = c.header; c.header == nil {
		r.Header = withToken()
	}
	o.ResponseRecorder = httptest.NewRecorder()
	auth.Middleware(metering.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		o.upstream, o.upstreamBody = r, string(body)
		maps.Copy(w.Header(), c.answerHeader)
		w.Header().Set("Content-Type", cmp.Or(c.contentType, jsonType))
		w.WriteHeader(cmp.Or(c.status, http.StatusOK))
		for rest := c.answer; rest != ""; {
			n := min(cmp.Or(c.pieceSize, len(rest)), len(rest))
			_, _ = io.WriteString(w, rest[:n])
			rest = rest[n:]
		}
	}))).ServeHTTP(o.ResponseRecorder, r)
	o.events = usage.All()
	return o
}

// event returns the call's one event, which must not depend on how the answer is divided.
func (c call) event(t testing.TB) usagestore.Event {
	t.Helper()
	var all []usagestore.Event
	for _, c.pieceSize = range []int{0, 1, 7} {
		o := c.do(t)
		require.Len(t, o.events, 1, o.Body.String())
		e := o.events[0]
		e.RequestID, e.CreatedAt, e.DurationMS = "", usagestore.Event{}.CreatedAt, 0
		all = append(all, e)
		require.Equal(t, all[0], e, "in pieces of %d bytes", c.pieceSize)
	}
	return all[0]
}

func withToken(pairs ...string) http.Header {
	return headers(append(pairs, "Authorization", "Bearer T")...)
}

func headers(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Set(pairs[i], pairs[i+1])
	}
	return h
}

func sse(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

// counts lists what an event has measured, and how it ended.
func counts(e usagestore.Event) string {
	text := fmt.Sprint(e.InputTokens, "+", e.OutputTokens)
	if e.CachedTokens != nil && *e.CachedTokens > 0 {
		text += fmt.Sprint(" cached=", *e.CachedTokens)
	}
	if e.CacheWriteTokens != nil && *e.CacheWriteTokens > 0 {
		text += fmt.Sprint(" written=", *e.CacheWriteTokens)
	}
	if !e.OK {
		text += " failed"
	}
	return strings.TrimSpace(text + " " + e.ErrorType)
}

// bill is a call, and what its event must say. Without a price, the cost must be zero.
type bill struct {
	call
	counts  string
	cost    float64
	pricing string // checked unless it is empty
	message string // a part of the ErrorMessage
}

func checkBills(t *testing.T, bills map[string]bill) {
	t.Helper()
	for name, b := range bills {
		t.Run(name, func(t *testing.T) {
			e := b.event(t)
			assert.Equal(t, b.counts, counts(e))
			assert.InDelta(t, b.cost, e.CostTotalUSD, 1e-12)
			assert.Equal(t, cmp.Or(b.pricing, e.Pricing), e.Pricing)
			assert.Contains(t, e.ErrorMessage, b.message)
		})
	}
}

// prices returns a Config.Price with one price for A, and those of further models.
func prices(a meter.Price, others ...map[string]meter.Price) func(string, string) (meter.Price, bool) {
	return func(_, model string) (meter.Price, bool) {
		for _, list := range others {
			if p, ok := list[model]; ok {
				return p, true
			}
		}
		return a, model == "A"
	}
}

// checkPlaces checks that each member, in which "?" stands for a model, passes with the token's
// and is refused with another.
func checkPlaces(t *testing.T, target string, members ...string) {
	t.Helper()
	for _, member := range members {
		for model, want := range map[string]int{"A": http.StatusOK, "B": http.StatusForbidden} {
			body := "{" + strings.ReplaceAll(member, "?", model) + "}"
			assert.Equal(t, want, call{target: target, body: body}.do(t).Code, body)
		}
	}
}

// checkUnnamed checks that each member, which leaves a model to the upstream, needs a grant of "*".
func checkUnnamed(t *testing.T, target string, members ...string) {
	t.Helper()
	for _, member := range members {
		for grant, want := range map[string]int{"*": http.StatusOK, "A*": http.StatusForbidden} {
			token := tokenstore.Row{Model: "A", Models: tokenstore.NewModels(grant)}
			assert.Equal(t, want, call{target: target, body: "{" + member + "}", token: token}.do(t).Code, member)
		}
	}
}

// checkRemoved checks that a request with each of the headers passes, without them.
func checkRemoved(t *testing.T, target string, names ...string) {
	t.Helper()
	for _, name := range names {
		o := call{target: target, header: withToken(name, "theirs")}.do(t)
		require.NotNil(t, o.upstream, name)
		assert.Empty(t, o.upstream.Header.Get(name), name)
	}
}

func TestAUsersRouteSpeaksAnAPI(t *testing.T) {
	routes := []authorizer.Route{
		{Method: "POST", Path: "/g/{model}:streamGenerateContent", Model: authorizer.ModelInPath, Format: "Gemini"},
		{Method: "POST", Path: "/talk", Model: authorizer.ModelInJSON, Like: "/v1/audio/speech"},
		{Method: "POST", Path: "/ask", Model: authorizer.ModelInJSON, Like: chatPath, Format: "mine"},
		{Method: "POST", Path: "/v2/chat/completions", Model: authorizer.ModelInJSON},
		{Method: "POST", Path: "/other", Model: authorizer.ModelInJSON},
	}
	assert.Contains(t, call{target: "/g/B:streamGenerateContent", routes: routes}.do(t).Body.String(), "PERMISSION_DENIED")
	for _, path := range []string{"/ask", "/v2/chat/completions"} {
		assert.Contains(t, call{target: path, body: `{"stream":true}`, routes: routes}.do(t).upstreamBody, "include_usage")
	}
	assert.Equal(t, "mine", call{target: "/ask", routes: routes}.event(t).APIFormat)
	batch := `{"requests":[{"model":"B"}]}`
	assert.Equal(t, http.StatusForbidden, call{target: "/other", body: batch, routes: routes}.do(t).Code, "an unknown API gets every check")

	checkBills(t, map[string]bill{
		"in another's unit": {
			call:   call{target: "/talk", body: `{"input":"four"}`, routes: routes, contentType: "audio/mpeg", price: prices(meter.Price{Characters: 1e6})},
			counts: "0+0", cost: 4,
		},
		"a known API needs its last event": {
			call:   call{target: "/g/A:streamGenerateContent", routes: routes, contentType: sseType, answer: sse(`{"usageMetadata":{"promptTokenCount":5}}`)},
			counts: "5+0 failed incomplete",
		},
		"an unknown one does not": {
			call:   call{target: "/other", routes: routes, contentType: sseType, answer: sse(`{"usageMetadata":{"promptTokenCount":5}}`)},
			counts: "5+0",
		},
	})
	_, err := authorizer.New(authorizer.Config{Store: memory.New(), Routes: []authorizer.Route{{Method: "POST", Path: "/x", Model: 1, Like: "/y"}}})
	assert.ErrorContains(t, err, `Routes[0]: its Like "/y"`)
}

func TestAModelsOtherSpellingHasItsPriceAndItsRoute(t *testing.T) {
	for target, model := range map[string]string{"/api/chat": "A:latest", "/v1beta/openai/chat/completions": "models/A"} {
		c := call{
			target: target, body: `{"model":"` + model + `"}`, price: prices(meter.Price{Input: 1e6}),
			answer: `{"model":"` + model + `","usage":{"prompt_tokens":2}}`,
		}
		assert.InDelta(t, 2, c.event(t).CostTotalUSD, 1e-12, model)
		assert.Equal(t, "A", authorizer.RequestedModel(c.do(t).upstream.Context()))
	}
	assert.Equal(t, http.StatusForbidden, call{target: "/v1beta/openai/chat/completions", body: `{"model":"publishers/x,B,?/models/A"}`}.do(t).Code)
}

func TestAGatewayGetsNoModelPastTheCheck(t *testing.T) {
	checkPlaces(t, chatPath, `"extra_body":{"model":"?"}`)
	for _, key := range []string{`"definition"`, `"DefinitioN"` + " \r\n\t", `"\u0064efinition"`, `"definitio\u006E"`, `"de\u0066inition"`} {
		checkPlaces(t, chatPath, `"messages":[{"content":[{"tool":{`+key+`:{"model":"?"}}}]}]`)
	}
}
