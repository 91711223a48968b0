package dialect_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/meter"
)

const deployment = "/openai/deployments/A/chat/completions"

func TestAzuresClients(t *testing.T) {
	for _, header := range []http.Header{headers("Api-Key", "T"), withToken("Api-Key", "theirs")} {
		o := call{target: deployment, header: header}.do(t)
		require.NotNil(t, o.upstream)
		assert.Empty(t, o.upstream.Header)
	}
	assert.Equal(t, http.StatusForbidden, call{target: "/openai/deployments/B/embeddings", body: `{"model":"A"}`}.do(t).Code)
	checkPlaces(t, deployment, `"model":"?"`, `"data_sources":[{"parameters":{"embedding_dependency":{"deployment_name":"?"}}}]`)
	checkPlaces(t, "/openai/v1/responses", `"model":"?"`)
}

func TestAzureIsAskedForUsageOnlyWhereItTakesThat(t *testing.T) {
	for c, want := range map[[2]string]bool{
		{deployment + "?api-version=2024-10-21"}:                         true,
		{"/openai/v1/chat/completions?api-version=preview"}:              true,
		{deployment + "?api-version=2024-05-01-preview"}:                 false,
		{deployment + "?api-version=2024-10-21", `,"data_sources":[{}]`}: false,
		{deployment + "?api-version=2024-10-21", `,"data_sources":0`}:    true,
		{chatPath + "?api-version=2023-05-15", `,"data_sources":[{}]`}:   true,
	} {
		o := call{target: c[0], body: `{"stream":true` + c[1] + `}`}.do(t)
		assert.Equal(t, want, strings.Contains(o.upstreamBody, "include_usage"), c)
	}
}

func TestADeploymentIsPricedAsTheModelThatAnswers(t *testing.T) {
	snapshot := func(_, model string) (meter.Price, bool) {
		return meter.Price{Input: 2.5}, model == "gpt-4o-2024-08-06"
	}
	checkBills(t, map[string]bill{
		"in the body": {
			call:   call{target: deployment, price: snapshot, answer: `{"model":"gpt-4o-2024-08-06","usage":{"prompt_tokens":1000}}`},
			counts: "1000+0", cost: 0.0025,
		},
		"in a header": {
			call:   call{target: "/openai/responses", price: snapshot, answerHeader: headers("x-ms-served-model", "gpt-4o-2024-08-06"), answer: `{"model":"A","usage":{"input_tokens":1000}}`},
			counts: "1000+0", cost: 0.0025,
		},
		"by a price for its undated name": {
			call: call{
				target: deployment, price: func(_, model string) (meter.Price, bool) { return meter.Price{Input: 2.5}, model == "gpt-4o" },
				answer: `{"model":"gpt-4o-2024-08-06","usage":{"prompt_tokens":1000}}`,
			},
			counts: "1000+0", cost: 0.0025, pricing: "custom model=gpt-4o",
		},
	})
}
