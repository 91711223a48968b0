package dialect_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/tokenstore"
)

func chatAnswer(members string) string {
	return `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}],` + members + `}`
}

func chatStream(body string, events ...string) call {
	return call{target: chatPath, body: body, contentType: sseType, answer: sse(events...)}
}

const textChunk = `{"choices":[{"delta":{"content":"12345678"}}]}`

func TestOpenAIBills(t *testing.T) {
	tiered := prices(meter.Price{Input: 2.5, Output: 15, Tiers: &price.Tiers{price.TierFlex: 0.5, price.TierPriority: 2}})
	const usage = `"usage":{"prompt_tokens":10000,"completion_tokens":1000}`
	checkBills(t, map[string]bill{
		"flex": {
			call:   call{target: chatPath, price: tiered, answer: chatAnswer(`"service_tier":"flex",` + usage)},
			counts: "10000+1000", cost: 0.02, pricing: "custom tier=flex multiplier=0.5",
		},
		"priority that was not granted": {
			call:   call{target: chatPath, body: `{"service_tier":"priority"}`, price: tiered, answer: chatAnswer(`"service_tier":"default",` + usage)},
			counts: "10000+1000", cost: 0.04, pricing: "custom",
		},
		"audio in a prompt": {
			call: call{
				target: chatPath, price: prices(meter.Price{Input: 2.5, InputAudio: new(32.0)}),
				answer: `{"usage":{"prompt_tokens":1000,"prompt_tokens_details":{"audio_tokens":600}}}`,
			},
			counts: "1000+0", cost: 0.0202, pricing: "custom audio_in=0.0192",
		},
		"an estimate has no audio": {
			call:   call{target: chatPath, price: prices(meter.Price{AudioMinute: 1}), answer: chatAnswer(`"usage":null`)},
			counts: "1+1 usage_estimated",
		},
		"zeros beside text": {
			call: call{target: chatPath, answer: `{"choices":[{"message":{"content":"` + strings.Repeat("x", 300) + `"}}],` +
				`"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0,"cost":0}}`},
			counts: "1+75 usage_estimated",
		},
		"a moderation is free": {call: call{target: "/v1/moderations", answer: `{"results":[]}`}, counts: "0+0"},
		"the built-in price": {
			call:   call{target: chatPath, token: tokenstore.Row{Model: "gpt-4o"}, answer: chatAnswer(`"model":"gpt-4o-2024-08-06",` + usage)},
			counts: "10000+1000", cost: 0.035, pricing: "builtin@2026-08-21",
		},
	})
}

func TestAChatStreamMustEndProperly(t *testing.T) {
	checkBills(t, map[string]bill{
		"cut short":       {call: chatStream("", textChunk), counts: "1+2 failed usage_estimated", message: "before its last event"},
		"a finish reason": {call: chatStream("", textChunk, `{"choices":[{"finish_reason":"stop"}]}`), counts: "1+2 usage_estimated"},
		"only DONE":       {call: chatStream("", textChunk, "[DONE]"), counts: "1+2 usage_estimated"},
		"running totals, cut short": {
			call: chatStream("", `{"choices":[{"delta":{"content":"a"}}],"usage":{"prompt_tokens":5,"completion_tokens":1}}`), counts: "5+1 failed incomplete",
		},
		"an error line": {
			call:   call{target: chatPath, contentType: sseType, answer: sse(textChunk) + `error: {"code":400,"message":"too long","type":"exceed_context"}` + "\n\n" + sse("[DONE]")},
			counts: "1+2 failed usage_estimated", message: "exceed_context: 400: too long",
		},
		"an error event": {
			call:   call{target: chatPath, contentType: sseType, answer: "event: error\n" + sse(`{"code":"busy","message":"later"}`)},
			counts: "0+0 failed busy", message: "later",
		},
		"an error in a choice": {
			call:   chatStream("", textChunk, `{"choices":[{"finish_reason":"error","error":{"code":502,"message":"gone"}}]}`, "[DONE]"),
			counts: "1+2 failed usage_estimated", message: "502: gone",
		},
		"an error in an array": {call: call{target: chatPath, answer: `[{"error":{"code":429,"status":"RESOURCE_EXHAUSTED"}}]`}, counts: "0+0 failed RESOURCE_EXHAUSTED"},
	})
}

func TestSeveralAnswersInOneStream(t *testing.T) {
	chunk := func(index int, text, finish string, output int) string {
		usage := "null"
		if output > 0 {
			usage = fmt.Sprintf(`{"prompt_tokens":20,"completion_tokens":%d,"total_tokens":%d}`, output, 20+output)
		}
		if index < 0 {
			return `{"choices":[],"usage":` + usage + `}`
		}
		return fmt.Sprintf(`{"choices":[{"index":%d,"text":%q,"finish_reason":%s}],"usage":%s}`, index, text, finish, usage)
	}
	text := func(index, output int) string { return chunk(index, "word", "null", output) }
	end := func(index, output int) string { return chunk(index, "", `"length"`, output) }
	usage := func(output int) string { return chunk(-1, "", "", output) }
	stream := func(body string, events ...string) call {
		c := chatStream(body, append(events, "[DONE]")...)
		c.target = "/v1/completions"
		return c
	}
	const twice = `{"n":2}`
	long := `{"text":"` + strings.Repeat("word", 100) + `"}`
	checkBills(t, map[string]bill{
		"one total":                  {call: stream(twice, text(0, 0), text(1, 0), end(0, 0), end(1, 0), usage(30)), counts: "20+30"},
		"a usage after each answer":  {call: stream(twice, text(0, 0), text(1, 0), end(0, 0), usage(10), end(1, 0), usage(20)), counts: "20+30"},
		"all those usages last":      {call: stream(twice, text(0, 0), end(0, 0), end(1, 0), usage(10), usage(20)), counts: "20+30"},
		"a usage with each answer":   {call: stream(twice, text(0, 0), end(0, 10), text(1, 0), end(1, 20)), counts: "20+30"},
		"the total, twice":           {call: stream(twice, text(0, 0), end(0, 0), end(1, 30), usage(30)), counts: "20+30"},
		"choices that were not made": {call: stream(`{"prompt":["a","b"],"N":2}`, end(0, 10), end(1, 20)), counts: "40+30"},
		"one of two has ended":       {call: chatStream(twice, text(1, 0), end(0, 5)), counts: "20+5 failed incomplete"},
		"several prompts":            {call: stream(`{"prompt":["a","b"]}`, end(0, 10), end(1, 20)), counts: "40+30"},
		"prompts and choices":        {call: stream(`{"prompt":[[1],[2]],"n":2}`, end(0, 1), end(1, 2), end(2, 3), end(3, 4)), counts: "40+10"},
		"one prompt of token ids":    {call: stream(`{"prompt":[1,2]}`, end(0, 10), usage(10)), counts: "20+10"},
		"running totals of one":      {call: stream(`{}`, text(0, 1), text(0, 2), end(0, 2), usage(2)), counts: "20+2"},
		"running totals of each":     {call: stream(twice, text(0, 1), text(1, 1), text(0, 2), end(0, 2), end(1, 1)), counts: "20+3"},
		"those, and then the total":  {call: stream(twice, text(0, 1), text(1, 1), end(0, 1), end(1, 1), usage(2)), counts: "20+2"},
		"running totals of them all": {call: stream(twice, text(0, 1), text(1, 2), end(0, 2), text(1, 3), end(1, 3)), counts: "20+3"},
		"a plain answer that counts one of ten": {
			call:   call{target: chatPath, body: `{"n":10}`, answer: `{"choices":[` + strings.Repeat(long+",", 9) + long + `],"usage":{"prompt_tokens":20,"completion_tokens":100}}`},
			counts: "20+1000 usage_estimated",
		},
		"one that counts all ten": {
			call:   call{target: chatPath, body: `{"n":10}`, answer: `{"choices":[` + strings.Repeat(long+",", 9) + long + `],"usage":{"prompt_tokens":20,"completion_tokens":600}}`},
			counts: "20+600",
		},
	})
}

func TestAModerationIsNotGivenAChatModel(t *testing.T) {
	assert.JSONEq(t, `{"input":"x"}`, call{target: "/v1/moderations", body: `{"input":"x"}`}.do(t).upstreamBody)
	checkPlaces(t, "/v1/moderations", `"model":"?"`)
}

func TestCodexGetsTheKeyThatItNeeds(t *testing.T) {
	assert.Contains(t, call{target: "GET /v1/models?client_version=1"}.do(t).Body.String(), `"models":[]`)
	assert.NotContains(t, call{target: "GET /v1/models"}.do(t).Body.String(), `"models"`)
}

func TestTheEndUserIsRecorded(t *testing.T) {
	for body, want := range map[string]string{
		`{"metadata":{"user_id":"c"},"safety_identifier":"b","user":"\u00e9"}`: "é",
		`{"user":"","safety_identifier":"b","metadata":{"user_id":"c"}}`:       "b",
		`{"user":{"id":"a"},"metadata":{"user_id":"c"}}`:                       "c",
		`{"messages":[{"user":"a"}],"metadata":"x"}`:                           "",
	} {
		assert.Equal(t, want, call{target: chatPath, body: body}.event(t).EndUser, body)
	}
	form := "--b\r\nContent-Disposition: form-data; name=\"user\"\r\n\r\na\"b\r\n--b--\r\n"
	upload := call{target: "/v1/audio/transcriptions", body: form, header: withToken("Content-Type", "multipart/form-data; boundary=b")}
	assert.Equal(t, `a"b`, upload.event(t).EndUser)
	assert.Equal(t, http.StatusOK, upload.do(t).Code)
}
