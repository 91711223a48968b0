package otel

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/tollgate/tollgate/contrib/sample"
)

// series is the attributes of one set of labels, built once so that a request allocates none.
type series struct {
	// outcome has error.type, if the request failed. The others never do.
	outcome, stream       []metric.RecordOption
	model                 []metric.AddOption
	unknown, audio, image []metric.AddOption // the model's, and a modality
}

func (m *Metrics) seriesOf(set sample.Labels) *series {
	if s, ok := m.series.Load(set); ok {
		return s
	}
	model := []attribute.KeyValue{
		attribute.String("gen_ai.operation.name", string(set.Operation)),
		attribute.String("gen_ai.provider.name", providerName(set.Provider)),
		attribute.String("gen_ai.request.model", set.Model),
	}
	if set.ResponseModel != "" {
		model = append(model, attribute.String("gen_ai.response.model", set.ResponseModel))
	}
	with := func(more ...attribute.KeyValue) metric.MeasurementOption {
		return metric.WithAttributeSet(attribute.NewSet(slices.Concat(model, more)...))
	}
	modality := func(name string) []metric.AddOption {
		return []metric.AddOption{with(attribute.String("gen_ai.token.modality", name))}
	}
	s := &series{
		stream:  []metric.RecordOption{with()},
		model:   []metric.AddOption{with()},
		unknown: modality("unknown"), audio: modality("audio"), image: modality("image"),
	}
	s.outcome = s.stream
	if set.Error != "" {
		s.outcome = []metric.RecordOption{with(attribute.String("error.type", set.Error))}
	}
	m.series.Store(set, s)
	return s
}

// wellKnown has the conventions' names of providers, by their usual ones in lower case and
// without punctuation.
var wellKnown = map[string]string{
	"anthropic": "anthropic", "cohere": "cohere", "deepseek": "deepseek", "groq": "groq", "openai": "openai", "perplexity": "perplexity",
	"aws": "aws.bedrock", "bedrock": "aws.bedrock", "awsbedrock": "aws.bedrock",
	"azure": "azure.ai.openai", "azureopenai": "azure.ai.openai", "azureai": "azure.ai.inference",
	"gemini": "gcp.gemini", "google": "gcp.gen_ai", "vertex": "gcp.vertex_ai", "vertexai": "gcp.vertex_ai",
	"mistral": "mistral", "mistralai": "mistral",
	"moonshot": "moonshot_ai", "moonshotai": "moonshot_ai",
	"watsonx": "ibm.watsonx.ai",
	"xai":     "x_ai",
}

var punctuation = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")

func providerName(provider string) string {
	return cmp.Or(wellKnown[punctuation.Replace(strings.ToLower(provider))], provider)
}
