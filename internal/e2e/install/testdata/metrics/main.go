// This program uses both modules of metrics for one request, and prints what they export.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tollgate/tollgate/contrib/otel"
	"github.com/tollgate/tollgate/contrib/prom"
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

func main() {
	forProm, forOTel := must(prom.New(prom.Config{})), must(otel.New(otel.Config{}))
	metering := must(meter.New(meter.Config{Store: usagetest.New(), Observe: func(ctx context.Context, o meter.Observation) {
		forProm.Observe(ctx, o)
		forOTel.Observe(ctx, o)
		fmt.Println("observed", o.Operation)
	}}))
	if err := errors.Join(forProm.Watch(stats.Meter(metering)), forOTel.Watch(stats.Meter(metering))); err != nil {
		log.Fatal(err)
	}
	request := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"gpt-4o"}`))
	metering.Middleware(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), request)

	for _, family := range must(prometheus.DefaultGatherer.Gather()) {
		fmt.Println(family.GetName(), family.GetMetric()[0].GetCounter().GetValue())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
