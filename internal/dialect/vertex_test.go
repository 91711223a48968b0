package dialect_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/tokenstore"
)

func TestVertex(t *testing.T) {
	const publishers = "/v1/projects/p/locations/us-east5/publishers/"
	regional := prices(meter.Price{Input: 1000, Image: 0.04, Tiers: &price.Tiers{price.TierFlex: 0.5}, Regions: &price.Regions{"*": 1.1}})
	checkBills(t, map[string]bill{
		"a tier, with only a key": {
			call:   call{target: "/v1beta1/publishers/google/models/A:generateContent", price: regional, answer: `{"usageMetadata":{"promptTokenCount":10,"trafficType":"ON_DEMAND_FLEX"}}`},
			counts: "10+0", cost: 0.005,
		},
		"embeddings, in a region": {
			call: call{
				target: publishers + "google/models/A:predict", price: regional,
				answer: `{"predictions":[{"embeddings":{"statistics":{"token_count":4}}},{"embeddings":{"statistics":{"token_count":6}}}]}`,
			},
			counts: "10+0", cost: 0.011, pricing: "custom region=us-east5 multiplier=1.1",
		},
		"images": {
			call:   call{target: "/v1/publishers/google/models/A:predict", price: regional, answer: `{"predictions":[{"bytesBase64Encoded":"QQ=="},{"bytesBase64Encoded":"QQ=="}]}`},
			counts: "0+0", cost: 0.08,
		},
		"Claude": {
			call: call{
				target: "/v1/projects/p/locations/global/publishers/anthropic/models/claude-sonnet-4-5@20250929:rawPredict",
				token:  tokenstore.Row{Model: "claude-sonnet-4-5@20250929", Provider: "vertex"}, answer: `{"usage":{"input_tokens":1000,"output_tokens":100}}`,
			},
			counts: "1000+100", cost: 0.0045,
		},
	})

	checkPlaces(t, publishers+"anthropic/models/A:streamRawPredict", `"messages":[{"content":[{"tool":{"definition":{"model":"?"}}}]}]`)
	checkPlaces(t, publishers+"anthropic/models/count-tokens:rawPredict", `"model":"?"`)
	assert.Contains(t, call{target: publishers + "anthropic/models/B:rawPredict"}.do(t).Body.String(), "permission_error")
	assert.Contains(t, call{target: publishers + "google/models/B:generateContent"}.do(t).Body.String(), "PERMISSION_DENIED")
	assert.Equal(t, http.StatusForbidden, call{target: "/v1/projects/p%2Fx%3F/locations/l/publishers/google/models/A:predict"}.do(t).Code)
	assert.JSONEq(t, `{"publisherModels":[{"name":"publishers/google/models/A"}]}`, call{target: "GET /v1beta1/publishers/google/models"}.do(t).Body.String())
}
