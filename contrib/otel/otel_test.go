package otel_test

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/contrib/otel"
	"github.com/tollgate/tollgate/contrib/stats"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
)

func newMetrics() (*otel.Metrics, sdk.Reader) {
	reader := sdk.NewManualReader()
	config := otel.Config{MeterProvider: sdk.NewMeterProvider(sdk.WithReader(reader)), Logger: slog.New(slog.DiscardHandler)}
	return must(otel.New(config)), reader
}

func stream(model string) meter.Observation {
	return meter.Observation{
		Event: usagestore.Event{
			APIKeyID: "k", Provider: "p", RequestedModel: model, Model: model + "-1", StatusCode: 200, OK: true,
			InputTokens: 100, OutputTokens: 20, CachedTokens: new(int64(60)), CacheWriteTokens: new(int64(30)), CostTotalUSD: 0.25,
		},
		Operation: meter.Chat, Usage: price.Usage{Reasoning: 5}, Streamed: true, Stored: true,
		Admitted: time.Second, FirstByte: 3 * time.Second, Duration: 5 * time.Second, Storing: 8 * time.Second,
	}
}

// point is a value, or the sum of a histogram.
type point struct {
	attributes attribute.Set
	value      float64
}

func collect(t *testing.T, reader sdk.Reader) map[string]metricdata.Metrics {
	t.Helper()
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	byName := map[string]metricdata.Metrics{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			byName[m.Name] = m
		}
	}
	return byName
}

func pointsOf[N int64 | float64](data metricdata.Aggregation) (points []point) {
	sum, _ := data.(metricdata.Sum[N])
	gauge, _ := data.(metricdata.Gauge[N])
	histogram, _ := data.(metricdata.Histogram[N])
	for _, p := range slices.Concat(sum.DataPoints, gauge.DataPoints) {
		points = append(points, point{p.Attributes, float64(p.Value)})
	}
	for _, p := range histogram.DataPoints {
		points = append(points, point{p.Attributes, float64(p.Sum)})
	}
	return points
}

// values returns each point under its name, its unit and the values of its attributes, in the
// order of their keys.
func values(t *testing.T, reader sdk.Reader) map[string]float64 {
	t.Helper()
	all := map[string]float64{}
	for name, m := range collect(t, reader) {
		for _, p := range slices.Concat(pointsOf[int64](m.Data), pointsOf[float64](m.Data)) {
			words := []string{strings.TrimPrefix(name, "gen_ai.client."), m.Unit}
			for _, a := range p.attributes.ToSlice() {
				words = append(words, a.Value.AsString())
			}
			all[strings.Join(words, " ")] = p.value
		}
	}
	return all
}

func TestWhatAStreamRecords(t *testing.T) {
	metrics, reader := newMetrics()
	o := stream("A")
	o.Usage.InputAudio, o.Usage.InputImage, o.Usage.CacheReadImage = 10, 15, 7
	o.Usage.OutputAudio = 25 // more than the event has, after Config.Amend
	o.Estimated, o.Unpriced = true, true
	metrics.Observe(t.Context(), o)

	assert.Equal(t, map[string]float64{
		"inference.duration s chat p A A-1":                                     4,
		"inference.time_to_first_chunk s chat p A A-1":                          2,
		"inference.operation.input_tokens {token} chat p A A-1":                 100,
		"inference.operation.output_tokens {token} chat p A A-1":                20,
		"inference.usage.input_tokens {token} chat p A A-1 audio":               10,
		"inference.usage.input_tokens {token} chat p A A-1 image":               15,
		"inference.usage.input_tokens {token} chat p A A-1 unknown":             75,
		"inference.usage.output_tokens {token} chat p A A-1 audio":              20,
		"inference.usage.cache_read.input_tokens {token} chat p A A-1 image":    7,
		"inference.usage.cache_read.input_tokens {token} chat p A A-1 unknown":  53,
		"inference.usage.cache_write.input_tokens {token} chat p A A-1 unknown": 30,
		"inference.usage.reasoning.output_tokens {token} chat p A A-1":          5,
		"tollgate.cost {USD} chat p A A-1":                                      0.25,
		"tollgate.estimated_requests {request} chat p A A-1":                    1,
		"tollgate.unpriced_requests {request} chat p A A-1":                     1,
		"tollgate.admission.duration s":                                         1,
		"tollgate.store.duration s":                                             8,
	}, values(t, reader))

	all := collect(t, reader)
	output := pointsOf[int64](all["gen_ai.client.inference.usage.output_tokens"].Data)[0].attributes
	assert.Equal(t,
		"gen_ai.operation.name=chat,gen_ai.provider.name=p,gen_ai.request.model=A,gen_ai.response.model=A-1,gen_ai.token.modality=audio",
		output.Encoded(attribute.DefaultEncoder()))
	assert.Equal(t,
		[]float64{0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92},
		all["gen_ai.client.inference.duration"].Data.(metricdata.Histogram[float64]).DataPoints[0].Bounds)
	assert.Equal(t,
		[]float64{1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864},
		all["gen_ai.client.inference.operation.input_tokens"].Data.(metricdata.Histogram[int64]).DataPoints[0].Bounds)
}

func TestAFailureHasAnErrorTypeAndNoUsage(t *testing.T) {
	metrics, reader := newMetrics()
	metrics.Observe(t.Context(), meter.Observation{
		Event:     usagestore.Event{Provider: "p", RequestedModel: "junk", StatusCode: 404},
		Operation: meter.Chat, FirstByte: time.Second, Duration: time.Second,
	})
	assert.Equal(t, map[string]float64{
		"inference.duration s 404 chat p other":                      1,
		"inference.operation.input_tokens {token} 404 chat p other":  0,
		"inference.operation.output_tokens {token} 404 chat p other": 0,
		"tollgate.admission.duration s":                              0,
		"tollgate.store.duration s":                                  0,
	}, values(t, reader))
	duration := pointsOf[float64](collect(t, reader)["gen_ai.client.inference.duration"].Data)
	assert.True(t, duration[0].attributes.HasValue("error.type"))
}

func TestEachOperationHasItsOwnMetrics(t *testing.T) {
	for operation, want := range map[meter.Operation][]string{
		meter.Embeddings:  {"gen_ai.client.embeddings.duration", "gen_ai.client.embeddings.operation.input_tokens"},
		meter.InvokeAgent: {"gen_ai.client.invoke_agent.duration"},
		meter.Rerank:      {"gen_ai.client.operation.duration"},
	} {
		metrics, reader := newMetrics()
		o := stream("A")
		o.Operation = operation
		metrics.Observe(t.Context(), o)
		want = append(want, "tollgate.cost", "tollgate.admission.duration", "tollgate.store.duration")
		assert.ElementsMatch(t, want, slices.Collect(maps.Keys(collect(t, reader))))
	}
}

func TestProvidersHaveTheirWellKnownNames(t *testing.T) {
	metrics, reader := newMetrics()
	for provider, want := range map[string]string{
		"OpenAI": "openai", "bedrock": "aws.bedrock", "Vertex-AI": "gcp.vertex_ai", "xAI": "x_ai", "azure.ai.openai": "azure.ai.openai", "Ours": "Ours",
	} {
		o := stream("A")
		o.Event.Provider = provider
		metrics.Observe(t.Context(), o)
		assert.Contains(t, values(t, reader), "tollgate.cost {USD} chat "+want+" A A-1")
	}
}

func TestJunkNamesDoNotReachTheSDKsOverflow(t *testing.T) {
	metrics, reader := newMetrics()
	for i := range 3000 {
		metrics.Observe(t.Context(), stream(fmt.Sprint("junk", i)))
	}
	honest := stream("A")
	honest.Event.APIKeyID = "another"
	metrics.Observe(t.Context(), honest)

	all := values(t, reader)
	assert.InDelta(t, 0.25, all["tollgate.cost {USD} chat p A A-1"], 0)
	assert.InDelta(t, 2900*0.25, all["tollgate.cost {USD} chat p other"], 0)
}

func TestWatch(t *testing.T) {
	metrics, reader := newMetrics()
	auth := must(authorizer.New(authorizer.Config{Store: memory.New()}))
	require.NoError(t, metrics.Watch(stats.Limiter(nil), stats.Authorizer(auth)))
	for n := range 3 {
		assert.InDelta(t, n, values(t, reader)["tollgate.authorizer.refusals {request} no_token"], 0)
		auth.Middleware(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/v1/models", nil))
	}
	all := collect(t, reader)
	assert.True(t, all["tollgate.authorizer.refusals"].Data.(metricdata.Sum[int64]).IsMonotonic)
	assert.IsType(t, metricdata.Gauge[int64]{}, all["tollgate.authorizer.cache.entries"].Data)
}

func TestTheGlobalProviderMayBeSetLater(t *testing.T) {
	metrics, reader := must(otel.New(otel.Config{})), sdk.NewManualReader()
	if _, alreadySet := global.GetMeterProvider().(*sdk.MeterProvider); alreadySet {
		t.Skip("a process can show this only once")
	}
	global.SetMeterProvider(sdk.NewMeterProvider(sdk.WithReader(reader)))
	metrics.Observe(t.Context(), stream("A"))
	assert.Contains(t, collect(t, reader), "tollgate.cost")
}

func TestTheDocsListEveryMetricOfRequests(t *testing.T) {
	metrics, reader := newMetrics()
	for _, operation := range []meter.Operation{meter.Chat, meter.Embeddings, meter.InvokeAgent, meter.Speech} {
		o := stream("A")
		o.Operation, o.Estimated, o.Unpriced = operation, true, true
		metrics.Observe(t.Context(), o)
	}
	_, section, _ := strings.Cut(string(must(os.ReadFile("../../docs/metrics.md"))), "### In OpenTelemetry")
	section, _, _ = strings.Cut(section, "\n## ")
	names := regexp.MustCompile(`(gen_ai\.client|tollgate)(\.\w+)+`).FindAllString(section, -1)
	assert.ElementsMatch(t, names, slices.Collect(maps.Keys(collect(t, reader))))
}

func BenchmarkObserve(b *testing.B) {
	metrics, _ := newMetrics()
	o := stream("gpt-4o")
	b.ReportAllocs()
	for b.Loop() {
		metrics.Observe(b.Context(), o)
	}
}
