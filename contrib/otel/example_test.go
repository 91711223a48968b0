package otel_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tollgate/tollgate/contrib/otel"
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

func Example() {
	usage, reader := usagetest.New(), sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":7,"completion_tokens":3}}`)
	})

	metrics := must(otel.New(otel.Config{MeterProvider: provider}))
	metering := must(meter.New(meter.Config{Store: usage, Observe: metrics.Observe}))
	if err := metrics.Watch(stats.Meter(metering)); err != nil {
		log.Fatal(err)
	}

	request := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"gpt-4o"}`))
	metering.Middleware(upstream).ServeHTTP(httptest.NewRecorder(), request)

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if strings.HasSuffix(m.Name, "usage.input_tokens") || m.Name == "tollgate.meter.events" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
		}
	}
	// Unordered output:
	// gen_ai.client.inference.usage.input_tokens 7
	// tollgate.meter.events 1
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
