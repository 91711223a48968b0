package dialect

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// What OpenRouter adds to the APIs that it serves.
var _ = register(Dialect{
	Keys: request.Keys{
		{Name: "models", Kind: request.ModelList},
		{Name: "fallbacks", Kind: request.ModelList},
		{Name: "preset", Kind: request.Indirect},
		// The parameters of a function are a schema, so these go by the tool's type.
		{Name: "tools", Kind: request.Holder, Inside: request.Keys{typeKey}, Variants: []request.Variant{
			{Prefix: "openrouter:", Inside: openRouterParameters},
			{Prefix: "openrouter:advisor", Needs: []string{"parameters.model"}},
			{Prefix: "openrouter:subagent", Needs: []string{"parameters.model"}},
			{Prefix: "openrouter:image_generation", Needs: []string{"parameters.model"}},
			{Prefix: "openrouter:fusion", Needs: []string{"parameters.model", "parameters.analysis_models"}},
		}},
		{Name: "plugins", Kind: request.Holder, Inside: request.Merge(openRouterModels, request.Keys{{Name: "id", Kind: request.Tag, Fact: pluginID}}), Variants: []request.Variant{
			{Prefix: "fusion", Needs: []string{"model", "analysis_models"}},
			{Prefix: "auto-", Indirect: true},
			{Prefix: "pareto-", Indirect: true},
		}},
	},
	PicksModels: func(model string) bool { return strings.Contains(model, "@preset/") },

	Fields: response.Join(
		response.Fields{
			"cost":    response.Number(response.Cost),
			"is_byok": response.OnValue("true", func(t *response.Tally) { t.Counts().Set(response.OwnKey, 1) }),

			"cost_details.upstream_inference_cost":        response.Number(response.UpstreamCost),
			"server_tool_use_details.web_search_requests": response.Number(response.WebSearches),
		}.Under("usage", "response.usage"),
		response.Fields{"choices[].delta.reasoning_details[]": response.OnObject((*response.Tally).ShowReasoning)},
	),
})

// pluginID knows the plugins that cost money.
func pluginID(f *request.Facts, value jsontext.Value) {
	switch string(request.Text(value)) {
	case "web":
		f.Tools.Search = true
	case "fusion":
		f.Tools.Delegates++
	}
}

var (
	openRouterModels = request.Keys{
		stepModelKey,
		{Name: "max_tokens", Fact: stepOutput},
		{Name: "max_completion_tokens", Fact: stepOutput},
		{Name: "analysis_models", Kind: request.ModelList},
		{Name: "allowed_models", Kind: request.ModelList},
		{Name: "preset", Kind: request.Indirect},
	}
	// An advisor or a subagent may have tools of its own, which are not followed any deeper.
	openRouterParameters = request.Keys{request.At("parameters", request.Merge(openRouterModels, request.Keys{
		{Name: "tools", Kind: request.Holder, Inside: request.Keys{typeKey, modelKey}, Variants: []request.Variant{
			{Prefix: "openrouter:advisor", Indirect: true},
			{Prefix: "openrouter:subagent", Indirect: true},
			{Prefix: "openrouter:image_generation", Indirect: true},
			{Prefix: "openrouter:fusion", Indirect: true},
		}},
	})...)}
)
