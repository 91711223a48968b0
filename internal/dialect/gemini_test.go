package dialect_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/tokenstore"
)

const (
	generate       = "/v1beta/models/A:generateContent"
	streamGenerate = "/v1beta/models/A:streamGenerateContent"
)

func TestGeminiBills(t *testing.T) {
	gemini := prices(meter.Price{
		Input: 1.25, Output: 2.5, OutputImage: new(30.0), WebSearch: 0.014, Tiers: &price.Tiers{price.TierPriority: 2},
		LongContext: &price.LongContext{Above: 200_000, Input: 2.5, Output: 15},
	})
	usage := func(members string) call {
		return call{target: generate, price: gemini, answer: `{"usageMetadata":{` + members + `}}`}
	}
	const (
		first = `{"candidates":[{"content":{"parts":[{"text":"12345678"}]}}],"usageMetadata":{"trafficType":"ON_DEMAND"}}`
		last  = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":4,"totalTokenCount":14}}`
		fault = `{"error":{"code":503,"message":"overloaded","status":"UNAVAILABLE"}}`
	)
	priority := usage(`"promptTokenCount":1000`)
	priority.answerHeader = headers("X-Gemini-Service-Tier", "priority")
	checkBills(t, map[string]bill{
		"tools and thoughts are on top": {
			call:   usage(`"promptTokenCount":1000,"cachedContentTokenCount":600,"toolUsePromptTokenCount":50,"candidatesTokenCount":200,"thoughtsTokenCount":300,"totalTokenCount":1550`),
			counts: "1050+500 cached=600", cost: 0.0025625,
		},
		"unless the total has no room": {call: usage(`"promptTokenCount":1000,"candidatesTokenCount":400,"thoughtsTokenCount":300,"totalTokenCount":1400`), counts: "1000+400", cost: 0.00225},
		"an image": {
			call:   usage(`"promptTokenCount":800,"candidatesTokenCount":1304,"candidatesTokensDetails":[{"tokenCount":1290,"modality":"IMAGE"}]`),
			counts: "800+1304", cost: 0.001 + 0.038735, pricing: "custom image_out=0.0387",
		},
		"a long context": {call: usage(`"promptTokenCount":200001,"candidatesTokenCount":1000`), counts: "200001+1000", cost: 0.5150025, pricing: "custom long_context"},
		"a tier":         {call: priority, counts: "1000+0", cost: 0.0025},
		"searches": {
			call:   call{target: generate, price: gemini, answer: `{"candidates":[{"groundingMetadata":{"webSearchQueries":["a","b","c"]}}],"usageMetadata":{"promptTokenCount":800}}`},
			counts: "800+0", cost: 0.043,
		},

		"events":                {call: call{target: streamGenerate + "?alt=sse", contentType: sseType, answer: sse(first, last)}, counts: "10+4"},
		"an array":              {call: call{target: streamGenerate, answer: "[" + first + "\r\n,\r\n" + last + "]"}, counts: "10+4"},
		"an array that ends":    {call: call{target: streamGenerate, answer: "[" + first + "]"}, counts: "1+2 failed usage_estimated"},
		"an error in the array": {call: call{target: streamGenerate, answer: "[" + first + "," + fault + "]"}, counts: "1+2 failed usage_estimated", message: "UNAVAILABLE: 503: overloaded"},
		"an error outside any event": {
			call:   call{target: streamGenerate + "?alt=sse", contentType: sseType, answer: "{\n  \"error\": {\n    \"status\": \"UNAVAILABLE\"\n  }\n}\n"},
			counts: "0+0 failed UNAVAILABLE",
		},
	})
	assert.Equal(t, "A-001", call{target: generate, answer: `{"modelVersion":"models/A-001"}`}.event(t).Model)
	assert.Empty(t, call{target: "/v1/models/A:countTokens", answer: `{"totalTokens":9}`}.do(t).events)
}

func TestGeminisModels(t *testing.T) {
	checkPlaces(t, generate,
		`"model":"models/?"`, `"requests":[{"model":"models/A"},{"model":"models/?"}]`, `"generate_content_request":{"model":"?"}`,
		`"generationConfig":{"routingConfig":{"manualMode":{"modelName":"?"}}}`,
		`"generation_config":{"routingConfig":{"manual_mode":{"model_name":"projects/p/locations/l/publishers/google/models/?"}}}`,
		`"tools":[{"retrieval":{"vertexRagStore":{"rag_retrieval_config":{"ranking":{"llmRanker":{"modelName":"?"}}}}}}]`)
	checkUnnamed(t, generate, `"generationConfig":{"routingConfig":{"autoMode":{}}}`, `"generation_config":{"model_config":{}}`)
	assert.Equal(t, "{}", call{target: generate}.do(t).upstreamBody, "the path has the model")

	for _, c := range []struct {
		target, body, granted string
		want                  int
	}{
		{"/v1/models/B:generateContent", "", "A", 403},
		{"/v1beta/models/A:batchGenerateContent", "", "A", 403},
		{"/v1beta/tunedModels/A:generateContent", "", "A", 403},
		{"/v1beta/tunedModels/A:generateContent", "", "tunedModels/A", 200},
		{generate, "", "models/A", 200},
		{"/v1beta/models/m1:batchEmbedContents", `{"requests":[{"model":"models/B"}]}`, "m*", 403},
		{"/v1beta/models/m1%3Fx:generateContent", "", "m*", 403},
	} {
		assert.Equal(t, c.want, call{target: c.target, body: c.body, token: tokenstore.Row{Models: tokenstore.NewModels(c.granted)}}.do(t).Code, c)
	}
}

func TestGooglesClients(t *testing.T) {
	for _, c := range []call{
		{target: generate + "?alt=sse", header: headers("X-Goog-Api-Key", "T")},
		{target: generate + "?key=T&alt=sse", header: http.Header{}},
		{target: generate + "?key=theirs&fields=candidates&%24fields=x&alt=sse&%24alt=proto&access_token=x&%24userProject=p", header: withToken("X-Goog-Api-Key", "theirs")},
	} {
		o := c.do(t)
		require.NotNil(t, o.upstream, c.target)
		assert.Equal(t, "alt=sse", o.upstream.URL.RawQuery)
		assert.Empty(t, o.upstream.Header)
	}
	checkRemoved(t, generate, "X-Goog-User-Project", "X-Goog-FieldMask", "X-Vertex-AI-LLM-Request-Type", "X-Vertex-AI-LLM-Shared-Request-Type")
	assert.Equal(t, http.StatusUnauthorized, call{target: chatPath + "?key=T", header: http.Header{}}.do(t).Code)

	for _, target := range []string{generate, "/v1beta/cachedContents"} {
		assert.JSONEq(t, `{"error":{"code":401,"message":"unauthorized","status":"UNAUTHENTICATED"}}`, call{target: target, header: http.Header{}}.do(t).Body.String())
	}
	const list = `{"models":[{"name":"models/A",`
	assert.Contains(t, call{target: "GET /v1beta/models"}.do(t).Body.String(), list)
	assert.Contains(t, call{target: "GET /v1/models?key=T", header: http.Header{}}.do(t).Body.String(), list)
	assert.Contains(t, call{target: "GET /v1/models", header: withToken("X-Goog-Api-Key", "theirs")}.do(t).Body.String(), `"data"`)
}
