package dialect

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// Vertex AI: Gemini under other paths. With only a key, a path names no project.
var _ = register(Dialect{
	Base: gemini,
	Routes: onVertex(func(version, location string) []Route {
		routes := googleMethods(location+"/endpoints/{model}", "endpoints/")
		for _, parent := range []string{location, version} {
			routes = slices.Concat(routes, googleMethods(parent+"/publishers/{publisher}/models/{model}", ""), []Route{
				get(parent+"/publishers/{publisher}/models", Models, request.NoModel),
				get(parent+"/publishers/{publisher}/models/{model}", Models, request.InPath),
			})
		}
		return routes
	}),
	TokenParameter: "key",
	AccountHeaders: []string{"X-Vertex-Ai-Llm-Request-Type", "X-Vertex-Ai-Llm-Shared-Request-Type"},
	DropParameter:  dropGoogleParameter,
	Spellings:      googleSpellings,
	Resource:       "publishers/google/models/",

	Fields: response.Fields{"usageMetadata.trafficType": response.OnText(func(t *response.Tally, kind []byte) {
		t.SetTier(bytes.TrimPrefix(kind, []byte("ON_DEMAND_")))
	})},

	Models: func(_ *http.Request, ids []string) any { return vertexList{each(ids, newVertexModel)} },
	Model:  func(_ *http.Request, id string) any { return newVertexModel(id) },
})

// Claude, and the models of other publishers, in their own formats.
var _ = register(Dialect{
	Base: anthropic,
	Routes: onVertex(func(_, location string) []Route {
		return []Route{
			ask(location+"/publishers/anthropic/models/count-tokens:rawPredict", request.InJSON),
			run(location+"/publishers/{publisher}/models/{model}:rawPredict", request.InPath, messages),
			run(location+"/publishers/{publisher}/models/{model}:streamRawPredict", request.InPath, messages),
		}
	}),
	DropParameter: dropGoogleParameter,
})

// OpenAI's API, as Vertex serves it.
var _ = register(Dialect{
	Base: openAI,
	Routes: onVertex(func(_, location string) []Route {
		return []Route{run(location+"/endpoints/openapi/chat/completions", request.InJSON, chat)}
	}),
	DropParameter: dropGoogleParameter,
})

// onVertex returns routes for each version, given its path and that of a project's location.
func onVertex(routes func(version, location string) []Route) (all []Route) {
	for _, version := range []string{"/v1", "/v1beta1"} {
		all = append(all, routes(version, version+"/projects/{project}/locations/{location}")...)
	}
	return all
}

type (
	vertexList struct {
		Models []vertexModel `json:"publisherModels"`
	}
	vertexModel struct {
		Name string `json:"name"`
	}
)

func newVertexModel(id string) vertexModel { return vertexModel{"publishers/google/models/" + id} }
