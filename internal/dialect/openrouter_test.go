package dialect_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
)

func TestOpenRoutersModels(t *testing.T) {
	for _, path := range []string{chatPath, "/v1/responses", "/v1/messages"} {
		checkPlaces(t, path,
			`"tools":[{"type":"openrouter:advisor","parameters":{"model":"?"}}]`,
			`"tools":[{"parameters":{"Model":"?"},"TYPE":"OpenRouter:x"}]`,
			`"tools":[{"type":"function","type":"openrouter:new_tool","parameters":{"model":"?"}}]`,
			`"tools":[{"type":"openrouter:fusion","parameters":{"model":"A","analysis_models":["A","?"]}}]`,
			`"tools":[{"type":"openrouter:advisor","parameters":{"model":"A","tools":[{"model":"?"}]}}]`,
			`"plugins":[{"id":"web","model":"?"}]`, `"plugins":[{"id":"x","allowed_models":["?"]}]`,
			`"plugins":[{"id":"fusion","model":"A","analysis_models":["?"]}]`)
		checkUnnamed(t, path,
			`"tools":[{"type":"openrouter:advisor"}]`, `"tools":[{"type":"openrouter:image_generation","parameters":{}}]`,
			`"tools":[{"type":"openrouter:advisor","parameters":{"model":"A","model":""}}]`,
			`"tools":[{"type":"openrouter:advisor","parameters":{"model":"A","model":null}}]`,
			`"tools":[{"type":"openrouter:advisor","parameters":{"model":"A"},"parameters":{}}]`,
			`"tools":[{"type":"openrouter:advisor","parameters":{"tools":[{"model":"A"}]}}]`,
			`"tools":[{"type":"openrouter:fusion","parameters":{"model":"A","analysis_models":[]}}]`,
			`"tools":[{"type":"openrouter:subagent","parameters":{"model":"A","tools":[{"type":"openrouter:advisor"}]}}]`,
			`"tools":[{"type":"openrouter:advisor","parameters":{"Model":"A"}}]`,
			`"plugins":[{"id":"fusion"}]`, `"plugins":[{"id":"auto-router"}]`, `"plugins":[{"id":"auto-beta-router"}]`, `"plugins":[{"id":"pareto-router"}]`,
			`"model":"A@preset/mine"`)
	}
	for _, harmless := range []string{
		`{"tools":[{"type":"function","parameters":{"model":{"type":"string"},"analysis_models":["B"]}}]}`,
		`{"tools":[{"type":"openrouter:web_search"}],"plugins":[{"id":"file-parser"}]}`,
	} {
		assert.Equal(t, http.StatusOK, call{target: chatPath, body: harmless}.do(t).Code, harmless)
	}
}

func TestOpenRoutersCost(t *testing.T) {
	usage := func(members string) call {
		return call{
			target: chatPath, token: tokenstore.Row{Model: "openai/gpt-4o", Provider: "openrouter"},
			answer: chatAnswer(`"usage":{"prompt_tokens":1000,"completion_tokens":10,"cost_details":{"upstream_inference_cost":0.5},` + members + `}`),
		}
	}
	own, unknown := usage(`"cost":0.016`), usage(`"cost":0.016`)
	own.price, unknown.price = func(string, string) (meter.Price, bool) { return meter.Price{Input: 1}, true }, prices(meter.Price{})
	checkBills(t, map[string]bill{
		"goes before the built-in list":       {call: usage(`"cost":0.016,"is_byok":false`), counts: "1000+10", cost: 0.016, pricing: "stated cost=0.016"},
		"and after the user's price":          {call: own, counts: "1000+10", cost: 0.001},
		"unless that does not know the model": {call: unknown, counts: "1000+10", cost: 0.016},
		"with a key of one's own":             {call: usage(`"cost":0,"is_byok":true`), counts: "1000+10", cost: 0.5},
		"can be nothing":                      {call: usage(`"cost":0`), counts: "1000+10", pricing: "stated"},
	})
}

// Each level would otherwise read all that is inside it several times.
func TestAnObjectAmongAToolsModelsIsNotFollowed(t *testing.T) {
	checkUnnamed(t, chatPath,
		`"tools":[{"type":"openrouter:x","parameters":{"analysis_models":[{"model":"A"}]}}]`, `"plugins":[{"analysis_models":[{"model":"A"}]}]`)
}
