package otel

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// instruments is what Observe records in. The names under gen_ai are written out, because Go's
// semconv packages have only those from before the conventions told inference from embeddings.
type instruments struct {
	inferenceDuration, embeddingsDuration, agentDuration, otherDuration metric.Float64Histogram
	firstChunk                                                          metric.Float64Histogram

	input, output, cacheRead, cacheWrite, reasoning metric.Int64Counter
	inputSize, outputSize, embeddingsSize           metric.Int64Histogram

	cost                metric.Float64Counter
	estimated, unpriced metric.Int64Counter
	admission, storing  metric.Float64Histogram
}

// The bounds that the conventions advise, and those for the proxy's own short waits.
var (
	upstreamBounds = bounds(0.01, 2, 14)
	tokenBounds    = bounds(1, 4, 14)
	ownBounds      = bounds(0.0001, 4, 10)
)

func bounds(first, factor float64, n int) metric.HistogramOption {
	all := []float64{first}
	for len(all) < n {
		all = append(all, all[len(all)-1]*factor)
	}
	return metric.WithExplicitBucketBoundaries(all...)
}

func newInstruments(meter metric.Meter) (*instruments, error) {
	const client, inference = "gen_ai.client.", "gen_ai.client.inference."
	m := &maker{meter: meter}
	return &instruments{
		inferenceDuration:  m.seconds(inference+"duration", "Time that the upstream took to generate an answer.", upstreamBounds),
		embeddingsDuration: m.seconds(client+"embeddings.duration", "Time that the upstream took to compute embeddings.", upstreamBounds),
		agentDuration:      m.seconds(client+"invoke_agent.duration", "Time that a remote agent took.", upstreamBounds),
		otherDuration:      m.seconds(client+"operation.duration", "Time that the upstream took for any other operation.", upstreamBounds),
		firstChunk:         m.seconds(inference+"time_to_first_chunk", "Time that the upstream took to begin a stream.", upstreamBounds),

		input:      m.count(inference+"usage.input_tokens", "{token}", "Tokens of input, those of the cache included."),
		output:     m.count(inference+"usage.output_tokens", "{token}", "Tokens of output, those of reasoning included."),
		cacheRead:  m.count(inference+"usage.cache_read.input_tokens", "{token}", "Tokens of input that were read from the provider's cache."),
		cacheWrite: m.count(inference+"usage.cache_write.input_tokens", "{token}", "Tokens of input that were written to the provider's cache."),
		reasoning:  m.count(inference+"usage.reasoning.output_tokens", "{token}", "Tokens of output that were reported as reasoning."),

		inputSize:      m.tokens(inference+"operation.input_tokens", "Tokens of input in each request."),
		outputSize:     m.tokens(inference+"operation.output_tokens", "Tokens of output in each answer."),
		embeddingsSize: m.tokens(client+"embeddings.operation.input_tokens", "Tokens of input in each request for embeddings."),

		cost:      m.dollars("tollgate.cost", "Cost of the requests in US dollars."),
		estimated: m.count("tollgate.estimated_requests", "{request}", "Requests whose token counts are estimates."),
		unpriced:  m.count("tollgate.unpriced_requests", "{request}", "Requests in which a model has no price."),
		admission: m.seconds("tollgate.admission.duration", "Time until the handler was called, with any wait for a limit.", ownBounds),
		storing:   m.seconds("tollgate.store.duration", "Time for which the end of an answer waited for the usage store.", ownBounds),
	}, errors.Join(m.errs...)
}

// maker creates instruments, and keeps their errors.
type maker struct {
	meter metric.Meter
	errs  []error
}

func (m *maker) seconds(name, help string, bounds metric.HistogramOption) metric.Float64Histogram {
	histogram, err := m.meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(help), bounds)
	m.errs = append(m.errs, err)
	return histogram
}

func (m *maker) tokens(name, help string) metric.Int64Histogram {
	histogram, err := m.meter.Int64Histogram(name, metric.WithUnit("{token}"), metric.WithDescription(help), tokenBounds)
	m.errs = append(m.errs, err)
	return histogram
}

func (m *maker) count(name, unit, help string) metric.Int64Counter {
	counter, err := m.meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(help))
	m.errs = append(m.errs, err)
	return counter
}

func (m *maker) dollars(name, help string) metric.Float64Counter {
	counter, err := m.meter.Float64Counter(name, metric.WithUnit("{USD}"), metric.WithDescription(help))
	m.errs = append(m.errs, err)
	return counter
}
