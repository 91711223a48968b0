package prom_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/contrib/prom"
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/contrib/stats/dbistats"
	"github.com/tollgate/tollgate/contrib/stats/pgstats"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

// proxy is every part that has metrics, on a PostgreSQL behind a link that can be cut.
type proxy struct {
	registry *prometheus.Registry
	link     *testserver.Link
	usage    *dbi.Store
	limits   *limit.Limiter
	handler  http.Handler
	token    string
}

func newProxy(t *testing.T) *proxy {
	t.Helper()
	db := testserver.NewDatabase(t)
	p := &proxy{registry: prometheus.NewPedanticRegistry(), link: testserver.NewLink(t, db)}
	admin := must(pg.NewAdmin(pg.Config{DSN: db.DSN(), Logger: quiet}))
	defer admin.Close()
	require.NoError(t, admin.Migrate(t.Context()))
	var err error
	p.token, _, err = admin.Issue(t.Context(), tokenstore.Grant{Models: []string{"A", "B*"}, Provider: "p", KeyID: "k", Expires: tokenstore.Never})
	require.NoError(t, err)

	metrics := must(prom.New(prom.Config{Registerer: p.registry, Logger: quiet}))
	tokens := must(pg.New(pg.Config{DSN: p.link.DSN(), Logger: quiet}))
	auth := must(authorizer.New(authorizer.Config{Store: tokens, Logger: quiet}))
	usage := must(dbi.New(dbi.Config{DSN: p.link.DSN(), SpoolDir: t.TempDir(), Logger: quiet}))
	limits := must(limit.New(limit.Config{Ledger: ledger.New(usage), Logger: quiet}))
	metering := must(meter.New(meter.Config{Store: usage, Limits: limits, Price: priceOfA, Observe: metrics.Observe, Logger: quiet}))
	t.Cleanup(func() {
		_, _, _ = limits.Close(context.Background()), usage.Close(context.Background()), tokens.Close()
	})

	err = metrics.Watch(
		stats.Authorizer(auth), pgstats.TokenStore(tokens),
		stats.Meter(metering), dbistats.UsageStore(usage), stats.Limiter(limits),
	)
	require.NoError(t, err)
	require.NoError(t, metrics.Watch(stats.JSONLog(must(jsonlog.New(jsonlog.Config{Path: filepath.Join(t.TempDir(), "usage.jsonl")})))))
	p.usage, p.limits, p.handler = usage, limits, auth.Middleware(metering.Middleware(http.HandlerFunc(upstream)))
	return p
}

func priceOfA(_, model string) (meter.Price, bool) {
	return meter.Price{Input: 250_000, Output: 1_000_000}, model == "A"
}

func upstream(w http.ResponseWriter, r *http.Request) {
	const usage = `{"choices":[],"usage":{"prompt_tokens":8,"completion_tokens":3}}`
	if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), "stream") {
		_, _ = io.WriteString(w, usage)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, "data: "+usage+"\n\ndata: [DONE]\n\n")
}

// post returns the status of a request. On a stalled machine the stores lose their leases for a
// moment, so it tries again after a 503.
func (p *proxy) post(t *testing.T, body string) (status int) {
	t.Helper()
	testserver.Await(t, "the proxy serves", func() bool {
		r, w := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer "+p.token)
		p.handler.ServeHTTP(w, r)
		status = w.Code
		return status != http.StatusServiceUnavailable
	})
	return status
}

// await waits for scrapes to show each of the values.
func (p *proxy) await(t *testing.T, want map[string]float64) {
	t.Helper()
	for series, value := range want {
		testserver.Await(t, series, func() bool {
			got, ok := scrape(t, p.registry)[series]
			return ok && got == value
		})
	}
}

// scrape returns the values on the page that Prometheus gets.
func scrape(t *testing.T, registry prometheus.Gatherer) map[string]float64 {
	t.Helper()
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, page.Code, page.Body.String())
	values := map[string]float64{}
	for line := range strings.Lines(page.Body.String()) {
		if space := strings.LastIndexByte(line, ' '); line[0] != '#' {
			values[line[:space]] = must(strconv.ParseFloat(strings.TrimSpace(line[space:]), 64))
		}
	}
	return values
}

func TestAWholeProxy(t *testing.T) {
	p := newProxy(t)
	p.await(t, map[string]float64{ // idle, which must not look like an outage
		"tollgate_token_store_connects_total": 0, "tollgate_token_store_failed_connects_total": 0,
		"tollgate_usage_store_failing": 0, "tollgate_limiter_ledger_failing": 0,
	})

	require.NoError(t, p.limits.Set(t.Context(), limit.Limit{KeyID: "k", Model: "B2", Unit: limit.Requests, Max: 0, Per: limit.Ever}))
	for body, status := range map[string]int{
		`{"model":"A"}`: 200, `{"model":"A","stream":true}`: 200, `{"model":"B1"}`: 200, `{"model":"B2"}`: 429, `{"model":"C"}`: 403,
	} {
		assert.Equal(t, status, p.post(t, body), body)
	}
	p.await(t, map[string]float64{
		`tollgate_requests_total{model="A",operation="chat",outcome="ok",provider="p"}`:      2,
		`tollgate_cost_usd_total{model="A",operation="chat",provider="p"}`:                   10,
		`tollgate_time_to_first_byte_seconds_count{model="A",operation="chat",provider="p"}`: 1,
		`tollgate_unpriced_requests_total{model="B1",operation="chat",provider="p"}`:         1,
		`tollgate_authorizer_refusals_total{reason="other_model"}`:                           1,
		`tollgate_limiter_refusals_total{reason="used_up"}`:                                  1,

		"tollgate_meter_events_total": 3, "tollgate_meter_unpriced_events_total": 1, "tollgate_meter_lost_events_total": 0,
		"tollgate_token_store_up": 1, "tollgate_usage_store_up": 1, "tollgate_limiter_ledger_up": 1, "tollgate_limiter_limits": 1,
	})

	p.link.Down()
	_, err := p.usage.Store(t.Context(), usagestore.Event{APIKeyID: "k"})
	require.NoError(t, err)
	p.await(t, map[string]float64{"tollgate_token_store_up": 0, "tollgate_usage_store_failing": 1, "tollgate_limiter_ledger_failing": 1})
	testserver.Await(t, "the spool has the event", func() bool {
		values := scrape(t, p.registry)
		return values["tollgate_usage_store_spooled_events_total"] > 0 && values["tollgate_usage_store_spool_size_bytes"] > 0
	})

	p.link.Restore()
	p.await(t, map[string]float64{"tollgate_token_store_up": 1, "tollgate_usage_store_failing": 0, "tollgate_limiter_ledger_failing": 0})
}

func TestTheNamesPassPrometheusLinter(t *testing.T) {
	p := newProxy(t)
	p.post(t, `{"model":"A","stream":true}`)
	families := must(p.registry.Gather())
	assert.Greater(t, len(families), 50)
	assert.Empty(t, must(promlint.NewWithMetricFamilies(families).Lint()))
}
