package authorizer_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
)

const chat = "POST /v1/chat/completions"

// outcome is what the client and the next handler saw.
type outcome struct {
	*httptest.ResponseRecorder
	next *http.Request // nil if the request did not pass
	body string
}

// newRequest takes a target like "POST /path", and pairs of header names and values.
func newRequest(target, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(target, " ")
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+token)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func serve(auth *authorizer.Authorizer, r *http.Request) outcome {
	out := outcome{ResponseRecorder: httptest.NewRecorder()}
	auth.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		out.next, out.body = r, string(body)
	})).ServeHTTP(out.ResponseRecorder, r)
	return out
}

func (o outcome) assertRefused(t *testing.T, status int, context ...any) {
	t.Helper()
	assert.Equal(t, status, o.Code, context...)
	assert.Nil(t, o.next, context...)
}

func TestEveryRouteThatNamesAModelIsMatched(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	for _, path := range []string{
		"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings", "/v1/rerank",
		"/v1/audio/transcriptions", "/v1/audio/translations", "/v1/messages", "/v1/messages?beta=true",
		"/v1/messages/count_tokens", "/api/chat", "/api/generate", "/api/embed", "/api/show", "/awp", "/runs", "/",
	} {
		field := map[bool]string{false: "model", true: "agent_name"}[path == "/runs"]
		body := fmt.Sprintf(`{ %q : "A" }`, field)
		out := serve(auth, newRequest("POST "+path, body))
		require.NotNil(t, out.next, path)
		assert.Equal(t, body, out.body)
		id, ok := authorizer.FromContext(out.next.Context())
		assert.True(t, ok)
		assert.Equal(t, "A p k", id.Model+" "+id.Provider+" "+id.KeyID)

		serve(auth, newRequest("POST "+path, fmt.Sprintf(`{%q:"B"}`, field))).assertRefused(t, 403, path)
		serve(auth, newRequest("POST "+path, body, "Authorization", "")).assertRefused(t, 401, path)
	}
}

func TestAnythingElseIsRefusedAfterIdentify(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	for _, target := range []string{
		"POST /openai/deployments/B/chat/completions", "POST /v1/batches", "DELETE /api/delete", "POST /v1/x/../files",
		"POST /v1/x/../chat/completions", "POST /v1//chat/completions", "POST /v1/chat/completions/", "POST /v1%2Fchat/completions",
		"POST /V1/chat/completions", "GET /v1/chat/completions", "DELETE /v1/models/A", "GET /v1/models/A%2F..%2FB",
		"GET /v1/responses/r1", "GET /.well-known/langertha.json", "GET /x/../.well-known/agent.json",
	} {
		serve(auth, newRequest(target, `{"model":"A"}`)).assertRefused(t, 403, target)
		serve(auth, newRequest(target, `{"model":"A"}`, "Authorization", "")).assertRefused(t, 401, target)
	}
	serve(auth, newRequest(chat, `{}`, "Upgrade", "websocket")).assertRefused(t, 403)
	serve(auth, newRequest("GET /.well-known/agent.json", "", "Upgrade", "websocket")).assertRefused(t, 403)
	for _, value := range []string{"true", "1", `"yes"`} {
		serve(auth, newRequest("POST /v1/responses", `{"Background":`+value+`}`)).assertRefused(t, 403, value)
	}
	for _, value := range []string{"false", `"transparent"`} {
		assert.NotNil(t, serve(auth, newRequest("POST /v1/responses", `{"background":`+value+`}`)).next)
	}

	offer := serve(auth, newRequest(chat, `{}`, "Upgrade", "h2c"))
	require.NotNil(t, offer.next)
	assert.Empty(t, offer.next.Header["Upgrade"])
}

func TestRoutesWithoutAModel(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	assert.NotNil(t, serve(auth, newRequest("GET /api/version", "")).next)
	serve(auth, newRequest("GET /api/version", "", "Authorization", "")).assertRefused(t, 401)

	store.Disconnect()
	for _, path := range []string{"/.well-known/agent.json", "/.well-known/agent-card.json"} {
		out := serve(auth, newRequest("GET "+path, ""))
		require.NotNil(t, out.next)
		assert.Empty(t, out.next.Header)
		_, identified := authorizer.FromContext(out.next.Context())
		assert.False(t, identified)
	}
}

func TestAddedRoutes(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{Routes: []authorizer.Route{
		{Method: "post", Path: "/openai/deployments/{model}/chat/completions", Model: authorizer.ModelInPath},
		{Method: "POST", Path: "/run", Model: authorizer.ModelInJSON, Field: "engine"},
		{Method: "GET", Path: "/v1/realtime", Model: authorizer.ModelInQuery, AllowUpgrade: true},
		{Method: "POST", Path: "/v1/responses", Model: authorizer.ModelInJSON, AllowBackground: true},
		{Method: "GET", Path: "/v1/files/{id...}", Model: authorizer.NoModel},
		{Method: "HEAD", Path: "/", Model: authorizer.Anonymous},
	}})
	for _, c := range []struct {
		r    *http.Request
		want int
	}{
		{newRequest("POST /openai/deployments/A/chat/completions", `{}`), 200},
		{newRequest("POST /openai/deployments/B/chat/completions", `{"model":"A"}`), 403},
		{newRequest("POST /openai/deployments/A/chat/completions", `{"model":"B"}`), 403},
		{newRequest("POST /openai/deployments/A/chat/completions/x", `{}`), 403},
		{newRequest("POST /run", `{"engine":"A"}`), 200},
		{newRequest("POST /run", `{"engine":"B"}`), 403},
		{newRequest("POST /run", `{"engine":"A","model":"B"}`), 403},
		{newRequest("GET /v1/realtime?model=A", "", "Upgrade", "websocket"), 200},
		{newRequest("GET /v1/realtime?model=A&model=B", "", "Upgrade", "websocket"), 403},
		{newRequest("POST /v1/responses", `{"background":true}`), 200},
		{newRequest("GET /v1/files/a/content", ""), 200},
		{newRequest("GET /v1/files/%2e%2e/batches", ""), 403},
		{newRequest("GET /v1/files/..;/batches", ""), 403},
		{newRequest("HEAD /", "", "Authorization", ""), 200},
	} {
		out := serve(auth, c.r)
		assert.Equal(t, c.want, out.Code, c.r.URL)
		assert.Equal(t, c.want == 200, out.next != nil, c.r.URL)
	}
	assert.Equal(t, "x=1&model=A", serve(auth, newRequest("GET /v1/realtime?x=1", "")).next.URL.RawQuery)
}

func TestModelListsShowTheTokensModel(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	for target, want := range map[string]string{
		"GET /v1/models":   `"data":[{"id":"A","object":"model",`,
		"GET /v1/models/A": `{"id":"A","object":"model",`,
		"GET /api/tags":    `{"models":[{"name":"A","model":"A",`,
		"GET /agents":      `{"agents":[{"name":"A",`,
	} {
		out := serve(auth, newRequest(target, ""))
		assert.Nil(t, out.next)
		assert.Equal(t, "application/json", out.Header().Get("Content-Type"))
		assert.Contains(t, out.Body.String(), want)
	}
	serve(auth, newRequest("GET /v1/models/B", "")).assertRefused(t, 403)
}

func TestRefusalsHaveTheProtocolsShape(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	for target, want := range map[string]string{
		chat:               `{"type":"error","error":{"type":"authentication_error","message":"unauthorized","code":"authentication_error","param":null}}`,
		"POST /api/chat":   `{"error":"unauthorized"}`,
		"POST /api/create": `{"error":"unauthorized"}`,
		"POST /":           `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"unauthorized"}}`,
		"POST /runs":       `{"code":"invalid_input","message":"unauthorized"}`,
	} {
		out := serve(auth, newRequest(target, "", "Authorization", "Bearer wrong"))
		assert.JSONEq(t, want, out.Body.String())
		assert.Equal(t, "Bearer", out.Header().Get("WWW-Authenticate"))
	}
	store.Disconnect()
	out := serve(auth, newRequest(chat, ""))
	out.assertRefused(t, 503)
	assert.Equal(t, "1", out.Header().Get("Retry-After"))
}

func TestNoCredentialGoesOnAndTheCallersRequestIsUnchanged(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	r := newRequest(chat+"?a=1&key=k&access_token="+token+"&b=%20", `{}`,
		"X-Api-Key", token, "Api-Key", "k", "X-Goog-Api-Key", "k", "OpenAI-Organization", "o", "OpenAI-Project", "p",
		"Cookie", "session="+token, "Content-Length", "2", "Anthropic-Version", "v")
	before, body := r.Clone(r.Context()), r.Body

	next := serve(auth, r).next
	require.NotNil(t, next)
	assert.Equal(t, http.Header{"Anthropic-Version": {"v"}, "Content-Length": {"13"}}, next.Header)
	assert.Equal(t, "/v1/chat/completions?a=1&b=%20", next.RequestURI)
	assert.Equal(t, "a=1&b=%20", next.URL.RawQuery)

	assert.Equal(t, before.Header, r.Header)
	assert.Equal(t, before.URL, r.URL)
	assert.Equal(t, before.ContentLength, r.ContentLength)
	assert.True(t, body == r.Body) //nolint:testifylint // identity, not equality
}

// readerFunc does something when the body is read, and adds nothing to it.
type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) { f(); return 0, io.EOF }

func TestTheBodyIsNotReadBeforeTheTokenIsKnown(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	r := newRequest(chat, "", "Authorization", "Bearer wrong")
	r.Body = io.NopCloser(readerFunc(func() { t.Error("the body was read") }))
	serve(auth, r).assertRefused(t, 401)
}

func TestATokenRevokedWhileItsBodyTricklesIsRefused(t *testing.T) {
	for _, disabled := range []bool{false, true} {
		auth, store := setUp(t, authorizer.Config{DisableCache: disabled})
		r := newRequest(chat, `{"model":"A"}`)
		r.Body = io.NopCloser(io.MultiReader(strings.NewReader(`{"model":`),
			readerFunc(func() { store.Revoke(token); store.Notify() }), strings.NewReader(`"A"}`)))
		serve(auth, r).assertRefused(t, 401)
	}
}

func TestBodyLimits(t *testing.T) {
	const limit = 300_000
	auth, _ := setUp(t, authorizer.Config{MaxBodyBytes: limit})
	sized := func(n int) string { return `{"model":"A"}` + strings.Repeat(" ", n-13) }

	for _, size := range []int{13, 32767, 32768, 32769, 131072, limit, limit + 1} {
		for _, claimed := range []int64{int64(size), -1, 0, 5} {
			r := newRequest(chat, sized(size))
			r.ContentLength, r.Body = claimed, io.NopCloser(iotest.HalfReader(r.Body))
			out := serve(auth, r)
			if size > limit {
				out.assertRefused(t, 413)
				continue
			}
			require.Equal(t, sized(size), out.body)
			assert.EqualValues(t, size, out.next.ContentLength)
		}
	}
	serve(auth, newRequest(chat, `{}`, "Content-Encoding", "br")).assertRefused(t, 415)

	cut := newRequest(chat, `{}`)
	cut.Body = io.NopCloser(io.MultiReader(cut.Body, iotest.ErrReader(io.ErrUnexpectedEOF)))
	serve(auth, cut).assertRefused(t, 400)
}

func TestAClaimedLengthReservesNoMemory(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	r := newRequest(chat, `{"model":"A"`)
	r.ContentLength = 60 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	serve(auth, r).assertRefused(t, 400)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

func TestAPreflightPassesWithNothingForAModel(t *testing.T) {
	auth, _ := setUp(t, authorizer.Config{})
	preflight := func(path, method string) outcome {
		return serve(auth, newRequest("OPTIONS "+path, `{"model":"B"}`, "Authorization", "", "X-Http-Method-Override", "POST",
			"Origin", "https://app.example", "Access-Control-Request-Method", method, "Access-Control-Request-Headers", "authorization"))
	}
	out := preflight("/v1/chat/completions?model=B", "POST")
	require.NotNil(t, out.next)
	assert.Equal(t, "OPTIONS /v1/chat/completions", out.next.Method+" "+out.next.URL.String())
	assert.Empty(t, out.body)
	assert.Len(t, out.next.Header, 3)

	preflight("/v1/files", "POST").assertRefused(t, 403)
	preflight("/v1/chat/completions", "DELETE").assertRefused(t, 403)
	preflight("/v1/chat/completions", "").assertRefused(t, 401)
}
