package dialect

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// Azure OpenAI. Its model is a deployment, which is named in the path or, under /openai/v1,
// in the body. Bedrock serves the latter paths too.
var _ = register(Dialect{
	Name:        "azure",
	Base:        openAI,
	Routes:      azureRoutes(),
	TokenHeader: "Api-Key",

	Keys: request.Keys{{
		Name: "data_sources", Kind: request.Holder, Fact: dataSources,
		Inside: request.Keys{request.At("parameters.embedding_dependency",
			request.Key{Name: "deployment_name", Kind: request.ModelName}, request.Key{Name: "endpoint", Kind: request.Indirect})},
	}},
	ModelHeaders:       []string{"Azureml-Model-Deployment"},
	RefusesUsageOption: azureRefusesUsageOption,

	// A Responses answer echoes the deployment, and has the model here.
	Headers: response.Fields{"X-Ms-Served-Model": response.PinnedModel},
})

func azureRoutes() (routes []Route) {
	for _, r := range []Route{
		run("/chat/completions", request.InJSON, chat),
		run("/completions", request.InJSON, completion),
		run("/embeddings", request.InJSON, embedding),
		run("/audio/speech", request.InJSON, speech),
		run("/audio/transcriptions", request.InForm, transcription),
		run("/audio/translations", request.InForm, transcription),
		run("/images/generations", request.InJSON, imaging),
		run("/images/edits", request.InForm, imaging),
	} {
		routes = append(routes, run("/openai/v1"+r.Path, r.Model, r.Operation), run("/openai/deployments/{model}"+r.Path, request.InPath, r.Operation))
	}
	for _, prefix := range []string{"/openai", "/openai/v1"} {
		routes = append(routes,
			run(prefix+"/responses", request.InJSON, responses),
			run(prefix+"/responses/compact", request.InJSON, plain),
			ask(prefix+"/responses/input_tokens", request.InJSON),
			get(prefix+"/models", Models, request.NoModel),
			get(prefix+"/models/{model...}", Models, request.InPath))
	}
	return routes
}

func dataSources(f *request.Facts, value jsontext.Value) {
	for range request.Elements(value) {
		f.DataSources = true
		break
	}
}

// azureRefusesUsageOption holds only at Azure. Another upstream would ignore the version and the
// data sources, with which a client could then turn its usage off.
func azureRefusesUsageOption(provider string, r *http.Request, facts *request.Facts) bool {
	if !strings.HasPrefix(r.URL.Path, "/openai/deployments/") && !strings.EqualFold(provider, "azure") {
		return false
	}
	version := r.URL.Query().Get("api-version") // a date, or a word such as "preview"
	return facts.DataSources || version > "2" && version < "2024-09-01"
}
