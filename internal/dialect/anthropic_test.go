package dialect_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
)

const messages = "/v1/messages"

func TestAnthropicBills(t *testing.T) {
	claude := prices(
		meter.Price{Input: 3, Output: 15, CacheWrite: new(3.75), WebSearch: 0.01, Fast: 2, Regions: &price.Regions{"us": 1.1}},
		map[string]meter.Price{"opus": {Input: 5, Output: 25}})
	usage := func(members string) call {
		return call{target: messages, price: claude, answer: `{"usage":{` + members + `}}`}
	}
	stream := func(start, delta string, more ...string) call {
		events := []string{
			`{"type":"message_start","message":{"usage":{` + start + `}}}`, `{"type":"content_block_delta","delta":{"text":"hi"}}`,
			`{"type":"message_delta","usage":{` + delta + `}}`,
		}
		return call{target: messages, price: claude, contentType: sseType, answer: sse(append(events, more...)...)}
	}
	const stop = `{"type":"message_stop"}`
	checkBills(t, map[string]bill{
		"two lengths of cache": {
			call:   usage(`"input_tokens":0,"cache_creation_input_tokens":30000,"cache_creation":{"ephemeral_5m_input_tokens":10000,"ephemeral_1h_input_tokens":20000}`),
			counts: "30000+0 written=30000", cost: 0.1575, pricing: "custom cache_write_1h=0.12",
		},
		"searches": {call: usage(`"input_tokens":1000,"server_tool_use":{"web_search_requests":3,"web_fetch_requests":9}`), counts: "1000+0", cost: 0.033},
		"speed and region come with the start": {
			call:   stream(`"input_tokens":20000,"output_tokens":1,"speed":"fast","inference_geo":"us"`, `"output_tokens":1000`, stop),
			counts: "20000+1000", cost: 0.165, pricing: "custom fast region=us multiplier=2.2",
		},
		"a relay's zeros erase nothing": {
			call:   stream(`"input_tokens":800,"cache_read_input_tokens":4000`, `"input_tokens":0,"cache_read_input_tokens":0,"output_tokens":10`, stop),
			counts: "4800+10 cached=4000", cost: 0.01455,
		},
		"unless all was cached": {
			call: stream(`"input_tokens":800`, `"input_tokens":0,"cache_read_input_tokens":1000,"output_tokens":10`, stop), counts: "1000+10 cached=1000", cost: 0.00315,
		},
		"no last event": {call: stream(`"input_tokens":1000`, `"output_tokens":10`), counts: "1000+10 failed incomplete", cost: 0.00315},
		"a compaction and an advisor": {
			call: usage(`"input_tokens":2000,"output_tokens":500,"iterations":[{"type":"compaction","input_tokens":100000,"output_tokens":2000},
				{"type":"message","input_tokens":2000,"output_tokens":500},{"model":"opus","input_tokens":1000,"output_tokens":1000,"type":"advisor_message"}]`),
			counts: "103000+3500", cost: 0.0135 + 0.33 + 0.03, pricing: "custom step:A=0.33 step:opus=0.03",
		},
		"an advisor without a price is not free": {
			call:   usage(`"input_tokens":1000,"iterations":[{"type":"advisor_message","model":"new","input_tokens":1000}]`),
			counts: "2000+0", cost: 0.006, pricing: "custom step:A=0.003",
		},
		"a fallback, after one free refusal and one late": {
			call: stream(`"input_tokens":1000`, `"input_tokens":1000,"output_tokens":100,"iterations":[{"type":"message","model":"A","input_tokens":1000,"output_tokens":0},`+
				`{"type":"message","model":"A","input_tokens":1000,"output_tokens":10},{"type":"fallback_message","model":"opus","input_tokens":1000,"output_tokens":100}]`, stop),
			counts: "2000+110", cost: 0.0075 + 0.00315,
		},
		"a refusal before any output": {
			call:   call{target: messages, price: claude, answer: `{"content":[],"stop_reason":"refusal","usage":{"input_tokens":1000,"output_tokens":0}}`},
			counts: "1000+0", pricing: "custom refusal",
		},
	})
}

func TestAnthropicRequests(t *testing.T) {
	checkPlaces(t, messages,
		`"tools":[{"type":"advisor_20260301","model":"?"}]`,
		`"messages":[{"content":"hi"},{"content":[{"type":"tool_addition","tool":{"definition":{"model":"?"}}}]}]`,
		`"messages":[{"content":[{"type":"compaction","tool_changes":[{"tool":{"definition":{"model":"?"}}}]}]}]`)
	checkRemoved(t, messages, "Anthropic-Workspace-Id", "Anthropic-User-Profile-Id")
	for body, want := range map[string]int{
		`{"messages":[{"content":[{"type":"fallback","from":{"model":"B"}},{"type":"tool_use","input":{"model":"B"}}]}]}`: http.StatusOK,

		`{"billing_policy":null}`:                                        http.StatusOK,
		`{"billing_policy":{"type":"x","bill_to":"self"}}`:               http.StatusOK,
		`{"billing_policy":{"bill_to":"user_profile"}}`:                  http.StatusForbidden,
		`{"Billing_Policy":{"bill_to":"user_profile","bill_to":"self"}}`: http.StatusForbidden,
		`{"billing_policy":{"bill_to":"self","Bill_To":"user_profile"}}`: http.StatusForbidden,
		`{"billing_policy":"sponsor"}`:                                   http.StatusForbidden,
	} {
		assert.Equal(t, want, call{target: messages, body: body}.do(t).Code, body)
	}
}
