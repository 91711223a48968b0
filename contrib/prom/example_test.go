package prom_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tollgate/tollgate/contrib/prom"
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

func Example() {
	usage, internal := usagetest.New(), http.NewServeMux()
	upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":7,"completion_tokens":3}}`)
	})

	metrics := must(prom.New(prom.Config{}))
	metering := must(meter.New(meter.Config{Store: usage, Observe: metrics.Observe}))
	if err := metrics.Watch(stats.Meter(metering)); err != nil {
		log.Fatal(err)
	}
	internal.Handle("/metrics", promhttp.Handler())

	request := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"gpt-4o"}`))
	metering.Middleware(upstream).ServeHTTP(httptest.NewRecorder(), request)

	page := httptest.NewRecorder()
	internal.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "tollgate_input_tokens") || strings.HasPrefix(line, "tollgate_meter_events") {
			fmt.Print(line)
		}
	}
	// Output:
	// tollgate_input_tokens_total{model="gpt-4o",operation="chat",provider="unknown"} 7
	// tollgate_meter_events_total 1
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
