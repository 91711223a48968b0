// Package prom exports tollgate's metrics to Prometheus.
//
// Give [Metrics.Observe] to the meter for requests, tokens, cost and timings by model, and give
// [Metrics.Watch] the parts whose state you want. alerts.yml, beside this file, has alerting rules
// for those.
package prom

import (
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tollgate/tollgate/contrib/sample"
	"github.com/tollgate/tollgate/contrib/stats"
)

// Config configures [Metrics]. Nothing is required.
type Config struct {
	// Registerer gets the metrics. Nil means [prometheus.DefaultRegisterer]. For a second proxy
	// in one process, give each a label with [prometheus.WrapRegistererWith].
	Registerer prometheus.Registerer

	// These bound the label "model", as in [sample.Config].
	MaxModels int
	Models    []string
	Logger    *slog.Logger
}

// Metrics is the metrics of one proxy. It is safe for concurrent use.
type Metrics struct {
	registerer prometheus.Registerer
	labeler    *sample.Labeler
	requests   *requests
}

// New registers the metrics of requests.
func New(config Config) (*Metrics, error) {
	labeler, err := sample.NewLabeler(sample.Config{MaxModels: config.MaxModels, Models: config.Models, Logger: config.Logger})
	if err != nil {
		return nil, fmt.Errorf("prom: Config.%w", err)
	}
	m := &Metrics{registerer: config.Registerer, labeler: labeler, requests: newRequests()}
	if m.registerer == nil {
		m.registerer = prometheus.DefaultRegisterer
	}
	if err := m.registerer.Register(m.requests); err != nil {
		return nil, fmt.Errorf("prom: %w", err)
	}
	return m, nil
}

// Watch registers the metrics of parts, which are then read at each scrape. It takes one of each
// kind, in one call or several.
func (m *Metrics) Watch(sources ...stats.Source) error {
	for _, source := range sources {
		if len(source.Metrics) == 0 {
			continue
		}
		if err := m.registerer.Register(newPart(source)); err != nil {
			return fmt.Errorf("prom: %w", err)
		}
	}
	return nil
}
