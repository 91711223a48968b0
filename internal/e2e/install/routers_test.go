package install_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// TestRouters runs the snippets of docs/http.md.
func TestRouters(t *testing.T) {
	tokens := memory.New()
	tokens.Add("secret", tokenstore.Row{Model: "m", KeyID: "k"})
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
	require.NoError(t, err)
	usage, err := dbi.New(dbi.Config{Path: t.TempDir() + "/usage.sqlite", WriteTimeout: time.Minute})
	require.NoError(t, err)
	defer usage.Close(t.Context())
	metering, err := meter.New(meter.Config{Store: usage})
	require.NoError(t, err)

	t.Setenv("OPENAI_API_KEY", "ours")
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/v1/embeddings Bearer ours", r.URL.Path+" "+r.Header.Get("Authorization"))
		fmt.Fprint(w, `{"usage":{"prompt_tokens":5}}`)
	}))
	defer upstream.Close()
	target, err := url.Parse(upstream.URL)
	require.NoError(t, err)
	healthz := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }

	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Set("Authorization", "Bearer "+os.Getenv("OPENAI_API_KEY"))
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, _ error) {
			authorizer.Refuse(w, r, http.StatusBadGateway, "backend unavailable")
		},
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", healthz)
	mux.Handle("/llm/", http.StripPrefix("/llm", auth.Middleware(metering.Middleware(proxy))))

	router := chi.NewRouter()
	router.Get("/healthz", healthz)
	router.With(auth.Middleware, metering.Middleware).Handle("/*", proxy)

	for prefix, handler := range map[string]http.Handler{"/llm": mux, "": router} {
		server := httptest.NewServer(handler)
		defer server.Close()
		_, health := program.Send(t, server.URL+"/healthz", "", "")
		assert.Equal(t, "ok", health)
		for token, want := range map[string]int{"secret": 200, "wrong": 401} {
			status, _ := program.Send(t, server.URL+prefix+"/v1/embeddings", token, `{"model":"m"}`)
			assert.Equal(t, want, status)
		}
	}
	report, err := usage.Report(t.Context(), usagestore.Filter{})
	require.NoError(t, err)
	assert.EqualValues(t, 10, report.Totals.TotalTokens)
}
