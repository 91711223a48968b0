package prom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tollgate/tollgate/contrib/stats"
)

// part collects the Stats of one part.
type part struct {
	source stats.Source
	descs  []*prometheus.Desc // as the source's Metrics
}

func newPart(source stats.Source) *part {
	p := &part{source: source}
	for _, metric := range source.Metrics {
		p.descs = append(p.descs, prometheus.NewDesc(nameOf(metric), metric.Help, ifAny(metric.Label), nil))
	}
	return p
}

// nameOf translates a name as OpenTelemetry's exporters do, so that the same rules work for both.
func nameOf(metric stats.Metric) string {
	name := strings.ReplaceAll(metric.Name, ".", "_")
	if metric.Unit == stats.Bytes {
		name += "_bytes"
	}
	if metric.Kind == stats.Counter {
		name += "_total"
	}
	return name
}

func ifAny(label string) []string {
	if label == "" {
		return nil
	}
	return []string{label}
}

var valueTypes = [...]prometheus.ValueType{stats.Counter: prometheus.CounterValue, stats.Gauge: prometheus.GaugeValue}

// Describe implements [prometheus.Collector].
func (p *part) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range p.descs {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector].
func (p *part) Collect(metrics chan<- prometheus.Metric) {
	for s := range p.source.Samples {
		valueType := valueTypes[p.source.Metrics[s.Metric].Kind]
		metrics <- prometheus.MustNewConstMetric(p.descs[s.Metric], valueType, float64(s.Value), ifAny(s.Label)...)
	}
}
