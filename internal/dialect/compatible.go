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
		{Name: "thinking_budget", Fact: extraOutput},
		{Name: "max_new_tokens", Fact: request.MaxOutput},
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

// Cap says how firm the cap of a request is at a provider. The weak one, max_completion_tokens, is
// OpenAI's own, and DeepSeek and Ollama drop it without a word.
func Cap(provider, model string, facts *request.Facts) request.Firmness {
	firmness := facts.Cap()
	if firmness != request.WeakCap {
		return firmness
	}
	switch provider = strings.ToLower(provider); {
	case strings.Contains(provider, "ollama"), strings.Contains(provider, "deepseek"), strings.HasPrefix(model, "deepseek-"):
		return request.Uncapped
	case provider == "openai", provider == "azure":
		return request.FirmCap
	default:
		return request.WeakCap
	}
}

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
