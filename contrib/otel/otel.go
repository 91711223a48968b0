// Package otel records tollgate's metrics with OpenTelemetry.
//
// Give [Metrics.Observe] to the meter for requests, tokens, cost and timings by model, and give
// [Metrics.Watch] the parts whose state you want. Requests follow the semantic conventions for
// generative AI, in which the proxy is its upstream's client. Those are still in development, so
// their names may change.
package otel

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/puzpuzpuz/xsync/v4"
	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tollgate/tollgate/contrib/sample"
	"github.com/tollgate/tollgate/contrib/stats"
)

// ScopeName is the instrumentation scope of the metrics.
const ScopeName = "github.com/tollgate/tollgate/contrib/otel"

// Config configures [Metrics]. Nothing is required.
type Config struct {
	// MeterProvider gets the metrics. Nil means the global one, which may be set later.
	MeterProvider metric.MeterProvider
	// Attributes are those of the scope. They tell two proxies in one process apart.
	Attributes []attribute.KeyValue

	// These bound the attributes that name a model, as in [sample.Config].
	MaxModels int
	Models    []string
	Logger    *slog.Logger
}

// Metrics is the metrics of one proxy. It is safe for concurrent use.
type Metrics struct {
	meter       metric.Meter
	labeler     *sample.Labeler
	instruments *instruments
	series      *xsync.Map[sample.Labels, *series]
}

// New creates the instruments for requests.
func New(config Config) (*Metrics, error) {
	labeler, err := sample.NewLabeler(sample.Config{MaxModels: config.MaxModels, Models: config.Models, Logger: config.Logger})
	if err != nil {
		return nil, fmt.Errorf("otel: Config.%w", err)
	}
	provider := config.MeterProvider
	if provider == nil {
		provider = global.GetMeterProvider()
	}
	m := &Metrics{
		meter:   provider.Meter(ScopeName, metric.WithInstrumentationAttributes(config.Attributes...)),
		labeler: labeler,
		series:  xsync.NewMap[sample.Labels, *series](),
	}
	if m.instruments, err = newInstruments(m.meter); err != nil {
		return nil, fmt.Errorf("otel: %w", err)
	}
	return m, nil
}

// Watch has the metrics of parts read at each collection, for as long as the provider lives.
// Give it one of each kind, in one call or several.
func (m *Metrics) Watch(sources ...stats.Source) error {
	for _, source := range sources {
		if len(source.Metrics) == 0 {
			continue
		}
		if err := m.watch(source); err != nil {
			return fmt.Errorf("otel: %w", err)
		}
	}
	return nil
}

func (m *Metrics) watch(source stats.Source) error {
	var instruments []metric.Int64Observable
	var observables []metric.Observable
	for _, stat := range source.Metrics {
		instrument, err := m.observable(stat)
		if err != nil {
			return err
		}
		instruments, observables = append(instruments, instrument), append(observables, instrument)
	}
	_, err := m.meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		for s := range source.Samples {
			var attributes []attribute.KeyValue
			if label := source.Metrics[s.Metric].Label; label != "" {
				attributes = append(attributes, attribute.String(label, s.Label))
			}
			observer.ObserveInt64(instruments[s.Metric], s.Value, metric.WithAttributes(attributes...))
		}
		return nil
	}, observables...)
	return err
}

func (m *Metrics) observable(stat stats.Metric) (metric.Int64Observable, error) {
	unit, description := metric.WithUnit(stat.Unit), metric.WithDescription(stat.Help)
	if stat.Kind == stats.Counter {
		return m.meter.Int64ObservableCounter(stat.Name, unit, description)
	}
	return m.meter.Int64ObservableGauge(stat.Name, unit, description)
}
