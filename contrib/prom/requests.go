package prom

import (
	"cmp"
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tollgate/tollgate/contrib/sample"
	"github.com/tollgate/tollgate/meter"
)

// sums are the counters that have the labels of a model alone, and what a request adds to each.
var sums = [...]struct {
	name, help string
	of         func(sample.Amounts) float64
}{
	{"input_tokens", "Tokens of input, those of the cache included.",
		func(a sample.Amounts) float64 { return float64(a.Input) }},
	{"output_tokens", "Tokens of output, those of reasoning included.",
		func(a sample.Amounts) float64 { return float64(a.Output) }},
	{"cache_read_tokens", "Tokens of input that were read from the provider's cache.",
		func(a sample.Amounts) float64 { return float64(a.CacheRead) }},
	{"cache_write_tokens", "Tokens of input that were written to the provider's cache.",
		func(a sample.Amounts) float64 { return float64(a.CacheWrite) }},
	{"reasoning_tokens", "Tokens of output that were reported as reasoning.",
		func(a sample.Amounts) float64 { return float64(a.Reasoning) }},
	{"cost_usd", "Cost of the requests in US dollars.",
		func(a sample.Amounts) float64 { return a.USD }},
}

// Observe counts a request. It is for [meter.Config.Observe].
func (m *Metrics) Observe(_ context.Context, o meter.Observation) {
	r := m.requests
	s, amounts := r.seriesOf(m.labeler.Of(&o)), sample.AmountsOf(&o)
	s.count.Inc()
	for i := range sums {
		if amount := sums[i].of(amounts); amount > 0 {
			s.sums[i].Add(amount)
		}
	}
	if o.Estimated {
		s.estimated.Inc()
	}
	if o.Unpriced {
		s.unpriced.Inc()
	}
	s.duration.Observe(o.Duration.Seconds())
	if o.Streamed && o.FirstByte > 0 {
		s.firstByte().Observe(o.FirstByte.Seconds())
	}
	r.admission.Observe(o.Admitted.Seconds())
	r.storing.Observe(o.Storing.Seconds())
}

// requests collects what Observe counts.
type requests struct {
	count, estimated, unpriced *prometheus.CounterVec
	sums                       [len(sums)]*prometheus.CounterVec
	duration, firstByte        *prometheus.HistogramVec
	admission, storing         prometheus.Histogram
	all                        []prometheus.Collector

	// series spares each request a look-up in every vector.
	series *xsync.Map[sample.Labels, *series]
}

// series is the metrics of one set of labels.
type series struct {
	count, estimated, unpriced prometheus.Counter
	sums                       [len(sums)]prometheus.Counter
	duration                   prometheus.Observer
	firstByte                  func() prometheus.Observer // made for the first stream
}

func newRequests() *requests {
	byModel := []string{"operation", "provider", "model"}
	counter := func(name, help string, labels []string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "tollgate_" + name + "_total", Help: help}, labels)
	}
	seconds := func(name, help string, buckets []float64) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: "tollgate_" + name + "_seconds", Help: help, Buckets: buckets}
	}
	// The bounds of the GenAI conventions, moved up for models that think for minutes: 0.04 to 655 s.
	upstream := prometheus.ExponentialBuckets(0.04, 2, 15)
	own := prometheus.ExponentialBuckets(0.0001, 4, 10) // to 26 s

	r := &requests{
		count:     counter("requests", "Metered requests that have ended.", append(byModel, "outcome")),
		estimated: counter("estimated_requests", "Requests whose token counts are estimates.", byModel),
		unpriced:  counter("unpriced_requests", "Requests in which a model has no price.", byModel),
		duration: prometheus.NewHistogramVec(
			seconds("request_duration", "Time until the answer ended.", upstream), byModel),
		firstByte: prometheus.NewHistogramVec(
			seconds("time_to_first_byte", "Time until the first byte of a streamed answer.", upstream), byModel),
		admission: prometheus.NewHistogram(
			seconds("admission_duration", "Time until the handler was called, with any wait for a limit.", own)),
		storing: prometheus.NewHistogram(
			seconds("store_duration", "Time for which the end of an answer waited for the usage store.", own)),
		series: xsync.NewMap[sample.Labels, *series](),
	}
	r.all = []prometheus.Collector{r.count, r.estimated, r.unpriced, r.duration, r.firstByte, r.admission, r.storing}
	for i, sum := range sums {
		r.sums[i] = counter(sum.name, sum.help, byModel)
		r.all = append(r.all, r.sums[i])
	}
	return r
}

func (r *requests) seriesOf(set sample.Labels) *series {
	set.ResponseModel = "" // which is no label here
	if s, ok := r.series.Load(set); ok {
		return s
	}
	model := []string{string(set.Operation), set.Provider, set.Model}
	s := &series{
		count:     r.count.WithLabelValues(append(model, cmp.Or(set.Error, "ok"))...),
		estimated: r.estimated.WithLabelValues(model...),
		unpriced:  r.unpriced.WithLabelValues(model...),
		duration:  r.duration.WithLabelValues(model...),
		firstByte: sync.OnceValue(func() prometheus.Observer { return r.firstByte.WithLabelValues(model...) }),
	}
	for i, vector := range r.sums {
		s.sums[i] = vector.WithLabelValues(model...)
	}
	r.series.Store(set, s) // two that race here have the same metrics
	return s
}

// Describe implements [prometheus.Collector].
func (r *requests) Describe(descs chan<- *prometheus.Desc) {
	for _, collector := range r.all {
		collector.Describe(descs)
	}
}

// Collect implements [prometheus.Collector].
func (r *requests) Collect(metrics chan<- prometheus.Metric) {
	for _, collector := range r.all {
		collector.Collect(metrics)
	}
}
