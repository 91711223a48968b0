package dialect_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/tokenstore"
)

func TestOtherSpellingsOfUsage(t *testing.T) {
	usage := func(members string) call {
		return call{target: chatPath, answer: chatAnswer(`"usage":{` + members + `}`)}
	}
	const prompt, counted = `"prompt_tokens":900,"completion_tokens":5,`, `{"prompt_tokens":20,"completion_tokens":8}`
	checkBills(t, map[string]bill{
		"reasoning only in the total": {call: usage(`"prompt_tokens":20,"completion_tokens":8,"total_tokens":128`), counts: "20+108"},
		"reasoning on top":            {call: usage(`"prompt_tokens":20,"completion_tokens":8,"total_tokens":128,"completion_tokens_details":{"reasoning_tokens":100}`), counts: "20+108"},
		"the same without a total":    {call: usage(`"prompt_tokens":20,"completion_tokens":8,"completion_tokens_details":{"reasoning_tokens":100}`), counts: "20+108"},
		"audio only in the total":     {call: usage(`"prompt_tokens":9,"completion_tokens":20,"total_tokens":404,"prompt_audio_seconds":30`), counts: "384+20"},
		"a cache only in the total":   {call: usage(prompt + `"cache_read_input_tokens":2000,"total_tokens":2905`), counts: "2900+5 cached=2000"},

		"Moonshot's cache": {call: usage(prompt + `"cached_tokens":640`), counts: "900+5 cached=640"},
		"Mistral's cache":  {call: usage(prompt + `"num_cached_tokens":640,"prompt_tokens_details":{"cached_tokens":0}`), counts: "900+5 cached=640"},
		"DeepSeek's cache": {call: usage(prompt + `"prompt_cache_hit_tokens":640,"prompt_tokens_details":{"cached_tokens":640}`), counts: "900+5 cached=640"},
		"Qwen's cache":     {call: usage(prompt + `"prompt_tokens_details":{"cache_creation_input_tokens":700}`), counts: "900+5 written=700"},

		"Groq's stream":     {call: chatStream("", textChunk, `{"choices":[{"finish_reason":"stop"}],"x_groq":{"usage":`+counted+`}}`), counts: "20+8"},
		"Groq's early stop": {call: chatStream("", textChunk, `{"x_groq":{"error":"over capacity"}}`, "[DONE]"), counts: "1+2 failed usage_estimated", message: "over capacity"},
		"Moonshot's stream": {call: chatStream("", textChunk, `{"choices":[{"finish_reason":"stop","usage":`+counted+`}]}`), counts: "20+8"},
		"vLLM's error":      {call: chatStream("", `{"object":"error","message":"no","code":400}`, "[DONE]"), counts: "0+0 failed 400", message: "no"},

		"xAI's cost":        {call: usage(prompt + `"cost_in_usd_ticks":1500000000000`), counts: "900+5", cost: 150, pricing: "stated cost=150"},
		"Perplexity's cost": {call: usage(prompt + `"cost":{"request_cost":0.005,"total_cost":0.006}`), counts: "900+5", cost: 0.006},
	})
}

func TestMistralIsNotAskedForUsage(t *testing.T) {
	const body = `{"model":"A","stream":true}`
	assert.JSONEq(t, body, call{target: chatPath, body: body, token: tokenstore.Row{Model: "A", Provider: "Mistral"}}.do(t).upstreamBody)
}
