package dialect_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLlamaCpp(t *testing.T) {
	const whole = `{"content":"hi","stop":true,"tokens_evaluated":202,"tokens_predicted":200}`
	const piece = `{"content":"h","stop":false,"tokens_evaluated":202,"tokens_predicted":1}`
	checkBills(t, map[string]bill{
		"a completion": {call: call{target: "/completion", answer: whole}, counts: "202+200"},
		"two prompts":  {call: call{target: "/completion", body: `{"prompt":["a","b"]}`, answer: "[" + whole + "," + whole + "]"}, counts: "404+400"},
		"choices on OpenAI's route": {
			call: call{
				target: "/v1/completions", body: `{"n":2}`,
				answer: `{"choices":[{"text":"abcdef"},{"text":"ghijklmnopqr"}],"usage":{"prompt_tokens":5,"completion_tokens":3},"timings":{}}`,
			},
			counts: "5+9 usage_estimated",
		},
		"a stream":        {call: call{target: "/completion", contentType: sseType, answer: sse(piece, whole)}, counts: "202+200"},
		"two in a stream": {call: call{target: "/completion", body: `{"n_cmpl":2}`, contentType: sseType, answer: sse(piece, piece, whole, whole)}, counts: "202+400"},
	})
	checkUnnamed(t, chatPath, `"lora":[{"id":0,"scale":1}]`)
	assert.Equal(t, http.StatusOK, call{target: "/completion", body: `{"lora":[],"response_fields":[]}`}.do(t).Code)
	assert.Equal(t, http.StatusForbidden, call{target: "/completion", body: `{"response_fields":["content"]}`}.do(t).Code)
}
