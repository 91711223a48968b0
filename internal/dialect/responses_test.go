package dialect_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/meter"
)

func TestResponsesBills(t *testing.T) {
	const usage = `"usage":{"input_tokens":1000,"output_tokens":100}`
	fees := prices(meter.Price{WebSearch: 0.01, FileSearch: 0.0025, CodeSession: 0.03}, map[string]meter.Price{
		"gpt-image-1": {Input: 5, Output: 1, OutputImage: new(32.0)},
	})
	answer := func(body, members string) call {
		return call{target: "/v1/responses", body: body, price: fees, answer: "{" + members + "," + usage + "}"}
	}
	items := func(item string, n int) string {
		return `"output":[` + strings.Repeat(item+",", n) + `{"type":"message"}]`
	}
	const code, search = `{"type":"code_interpreter_call","container_id":"c1"}`, `{"type":"web_search_call"}`
	stream := func(events ...string) call {
		return call{target: "/v1/responses", price: fees, contentType: sseType, answer: sse(events...)}
	}
	checkBills(t, map[string]bill{
		"searches by item":  {call: answer("", items(search, 3)), counts: "1000+100", cost: 0.03, pricing: "custom web_search=0.03"},
		"searches by count": {call: answer("", items(search, 3)+`,"tool_usage":{"web_search":{"num_requests":1}}`), counts: "1000+100", cost: 0.01},
		"file searches":     {call: answer("", items(`{"type":"file_search_call"}`, 4)), counts: "1000+100", cost: 0.01},
		"one container":     {call: answer("", items(code, 5)), counts: "1000+100", cost: 0.03},
		"an old container":  {call: answer(`{"tools":[{"type":"code_interpreter","container":"c1"}]}`, items(code, 5)), counts: "1000+100"},
		"the image tool": {
			call:   answer(`{"tools":[{"type":"image_generation"}]}`, `"tool_usage":{"image_gen":{"input_tokens":100,"output_tokens":4000}}`),
			counts: "1100+4100", cost: 0.1285, pricing: "custom step:gpt-image-1=0.1285",
		},
		"items of a stream count once": {
			call: stream(`{"type":"response.output_item.added","item":`+search+`}`, `{"type":"response.output_item.done","item":`+search+`}`,
				`{"type":"response.completed","response":{`+items(search, 1)+`,`+usage+`}}`),
			counts: "1000+100", cost: 0.01,
		},
		"an error event": {
			call:   stream(`{"type":"response.output_text.delta","delta":"12345"}`, `{"type":"error","code":"server_error","message":"oops"}`),
			counts: "1+2 failed usage_estimated", message: "server_error: oops",
		},
		"no last event": {call: stream(`{"type":"response.output_text.delta","delta":"12345"}`), counts: "1+2 failed usage_estimated"},
		"a compaction":  {call: call{target: "/v1/responses/compact", answer: "{" + usage + "}"}, counts: "1000+100"},
	})
}

func TestResponsesRoutes(t *testing.T) {
	checkPlaces(t, "/v1/responses/compact", `"model":"?"`)
	checkPlaces(t, "/v1/responses/input_tokens", `"model":"?"`)
	assert.Empty(t, call{target: "/v1/responses/input_tokens", answer: `{"input_tokens":9}`}.do(t).events)
}
