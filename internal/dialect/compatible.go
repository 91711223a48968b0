package dialect

import (
	"net/http"
	"strings"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// What the servers that copy OpenAI's API spell in their own way.
var _ = register(Dialect{
	Keys: request.Keys{
		{Name: "lora_path", Kind: request.Indirect}, // SGLang
		{Name: "enable_thinking", Fact: reasoning},  // Qwen
	},
	// Mistral refuses the option, and reports the usage unasked.
	RefusesUsageOption: func(provider string, _ *http.Request, _ *request.Facts) bool {
		return strings.EqualFold(provider, "mistral") || strings.EqualFold(provider, "mistralai") || strings.EqualFold(provider, "codestral")
	},

	Fields: response.Join(
		compatibleUsage.Under("usage", "response.usage"),
		response.Join(openAIUsage, compatibleUsage).Under("x_groq.usage", "choices[].usage"), // Groq; Moonshot
		response.Fields{
			"x_groq.error": response.Error,
			"object":       response.OnValue("error", (*response.Tally).Fail), // vLLM and Mistral
			"detail":       response.ErrorMessage,                             // FastAPI
		},
	),
})

var compatibleUsage = response.Fields{
	"cached_tokens":           response.Number(response.CacheRead), // Moonshot
	"num_cached_tokens":       response.Number(response.CacheRead), // Mistral
	"prompt_cache_hit_tokens": response.Number(response.CacheRead), // DeepSeek
	"prompt_audio_seconds":    response.Number(response.PromptSeconds),
	"reasoning_tokens":        response.Number(response.Reasoning),

	"prompt_tokens_details.cache_creation_input_tokens": response.Number(response.CacheWrite), // Qwen

	"cost.total_cost": response.Number(response.Cost), // Perplexity
	// xAI counts in tenths of a nanodollar.
	"cost_in_usd_ticks": response.OnAmount(func(t *response.Tally, ticks float64) { t.Counts().Set(response.Cost, ticks/1e10) }),
}
