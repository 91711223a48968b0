package prom_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/contrib/prom"
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/contrib/stats/dbistats"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

func newMetrics() (*prom.Metrics, *prometheus.Registry) {
	registry := prometheus.NewRegistry()
	return must(prom.New(prom.Config{Registerer: registry, Logger: quiet})), registry
}

func stream(model string) meter.Observation {
	return meter.Observation{
		Event: usagestore.Event{
			APIKeyID: "k", Provider: "p", RequestedModel: model, Model: model + "-1", StatusCode: 200, OK: true,
			InputTokens: 100, OutputTokens: 20, CachedTokens: new(int64(60)), CacheWriteTokens: new(int64(30)), CostTotalUSD: 0.25,
		},
		Operation: meter.Chat, Usage: price.Usage{Reasoning: 5}, Streamed: true, Stored: true,
		Admitted: time.Second, FirstByte: 2 * time.Second, Duration: 4 * time.Second, Storing: 8 * time.Second,
	}
}

func TestWhatARequestAdds(t *testing.T) {
	metrics, registry := newMetrics()
	estimated := stream("A")
	estimated.Estimated = true
	metrics.Observe(t.Context(), estimated)
	metrics.Observe(t.Context(), meter.Observation{
		Event:     usagestore.Event{Provider: "p", RequestedModel: "A", StatusCode: 429},
		Operation: meter.Chat, FirstByte: time.Second, Duration: time.Second,
	})

	got := map[string]float64{}
	for series, value := range scrape(t, registry) {
		if !strings.Contains(series, "_bucket") {
			got[strings.NewReplacer("tollgate_", "", `{model="A",operation="chat",`, "{", `provider="p"`, "").Replace(series)] = value
		}
	}
	assert.Equal(t, map[string]float64{
		`requests_total{outcome="ok",}`: 1, `requests_total{outcome="429",}`: 1,
		"estimated_requests_total{}": 1, "unpriced_requests_total{}": 0, "cost_usd_total{}": 0.25,
		"input_tokens_total{}": 100, "output_tokens_total{}": 20, "reasoning_tokens_total{}": 5,
		"cache_read_tokens_total{}": 60, "cache_write_tokens_total{}": 30,
		"request_duration_seconds_count{}": 2, "request_duration_seconds_sum{}": 5,
		"time_to_first_byte_seconds_count{}": 1, "time_to_first_byte_seconds_sum{}": 2,
		"admission_duration_seconds_count": 2, "admission_duration_seconds_sum": 1,
		"store_duration_seconds_count": 2, "store_duration_seconds_sum": 8,
	}, got)
}

func TestOddAmountsSpoilNoCounter(t *testing.T) {
	metrics, registry := newMetrics()
	for _, cost := range []float64{-1, math.NaN(), math.Inf(1), 2} {
		o := stream("A")
		o.Event.CostTotalUSD, o.Event.InputTokens = cost, -1
		metrics.Observe(t.Context(), o)
	}
	values := scrape(t, registry)
	assert.InDelta(t, 2, values[`tollgate_cost_usd_total{model="A",operation="chat",provider="p"}`], 0)
	assert.Zero(t, values[`tollgate_input_tokens_total{model="A",operation="chat",provider="p"}`])
}

func TestJunkNamesAreCountedInFewSeries(t *testing.T) {
	metrics, registry := newMetrics()
	const n = 2000
	for i := range n {
		metrics.Observe(t.Context(), stream(fmt.Sprint([]string{`"}\`, "\xff", "\n"}[i%3], i)))
	}
	series, requests := 0, 0
	for name, value := range scrape(t, registry) {
		if strings.HasPrefix(name, "tollgate_requests_total") {
			series, requests = series+1, requests+int(value)
		}
	}
	assert.Equal(t, 101, series)
	assert.Equal(t, n, requests)
}

func TestTwoProxiesNeedALabel(t *testing.T) {
	metrics, registry := newMetrics()
	_, err := prom.New(prom.Config{Registerer: registry})
	assert.ErrorContains(t, err, "duplicate")
	source := stats.Meter(must(meter.New(meter.Config{Store: usagetest.New()})))
	assert.ErrorContains(t, metrics.Watch(source, source), "duplicate")

	registry = prometheus.NewRegistry()
	for _, name := range []string{"a", "b"} {
		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"proxy": name}, registry)
		require.NoError(t, must(prom.New(prom.Config{Registerer: labelled})).Watch(source))
	}
	assert.Contains(t, scrape(t, registry), `tollgate_meter_events_total{proxy="b"}`)
}

func TestANilPartExportsNothing(t *testing.T) {
	metrics, registry := newMetrics()
	before := scrape(t, registry)
	require.NoError(t, metrics.Watch(stats.Limiter(nil), dbistats.UsageStore(nil)))
	assert.Equal(t, before, scrape(t, registry))
}

func TestAWrongConfig(t *testing.T) {
	_, err := prom.New(prom.Config{MaxModels: -1})
	assert.EqualError(t, err, "prom: Config.MaxModels is negative")
}

func BenchmarkObserve(b *testing.B) {
	metrics, _ := newMetrics()
	o := stream("gpt-4o")
	b.ReportAllocs()
	for b.Loop() {
		metrics.Observe(b.Context(), o)
	}
}

// BenchmarkRequest is a whole request through the meter, to a store that does nothing.
func BenchmarkRequest(b *testing.B) {
	metrics, _ := newMetrics()
	for name, config := range map[string]meter.Config{"plain": {}, "observed": {Observe: metrics.Observe}} {
		b.Run(name, func(b *testing.B) {
			config.Store, config.Price, config.Logger = discard{}, priceOfA, quiet
			handler := must(meter.New(config)).Middleware(http.HandlerFunc(upstream))
			r := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil)
			b.ReportAllocs()
			for b.Loop() {
				const body = `{"model":"A"}`
				r.Body, r.ContentLength = io.NopCloser(strings.NewReader(body)), int64(len(body))
				handler.ServeHTTP(httptest.NewRecorder(), r)
			}
		})
	}
}

type discard struct{}

func (discard) Store(context.Context, usagestore.Event) (usagestore.Result, error) {
	return usagestore.Result{}, nil
}

func BenchmarkScrape(b *testing.B) {
	for _, models := range []int{10, 100} {
		b.Run(fmt.Sprint(models, " models"), func(b *testing.B) {
			metrics, registry := newMetrics()
			for i := range models {
				metrics.Observe(b.Context(), stream(fmt.Sprint("model-", i)))
			}
			handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
			for b.Loop() {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
			}
		})
	}
}
