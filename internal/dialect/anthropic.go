package dialect

import (
	"bytes"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// Anthropic's Messages API.
var anthropic = register(Dialect{
	Name: "anthropic",
	Base: openAI,
	Routes: []Route{
		run("/v1/messages", request.InJSON, messages),
		ask("/v1/messages/count_tokens", request.InJSON),
		// As Azure and Bedrock serve it.
		run("/anthropic/v1/messages", request.InJSON, messages),
		ask("/anthropic/v1/messages/count_tokens", request.InJSON),
	},
	AccountHeaders: []string{"Anthropic-Workspace-Id", "Anthropic-User-Profile-Id", "Anthropic-Organization-Id"},

	Keys: request.Keys{
		request.At("tools", advisor...),
		// A block can add a tool, and a compaction can repeat such blocks.
		{Name: "messages", Kind: request.Holder, Via: "definition", Inside: request.Keys{
			request.At("content", addedTool, request.At("tool_changes", addedTool)),
		}},
		{Name: "fallbacks", Kind: request.ModelList},
		{Name: "billing_policy", Fact: billingPolicy},
		request.At("thinking", request.Key{Name: "type", Fact: reasoning}),
		request.At("context_management.edits", request.Key{Name: "type", Fact: compaction}),
		{Name: "speed", Fact: mayBeFast},
		request.At("metadata", request.Key{Name: "user_id", Fact: request.EndUser(3)}),
	},
	MediaKeys:   []string{"signature"},
	SurveyKeys:  request.Keys{request.At("messages.content", blockSource, request.At("content", blockSource, imageURL))},
	SurveyHints: []string{"source"},

	Fields: response.Join(
		response.Fields{
			"message.model":      response.Model,
			"stop_reason":        response.OnValue("refusal", (*response.Tally).Refuse),
			"delta.stop_reason":  response.OnValue("refusal", (*response.Tally).Refuse),
			"content[].type":     response.OnText(countBlock),
			"content_block.type": response.OnText(countBlock),
			"content[].text":     response.Content,
			"delta.text":         response.Content,
			"content[].thinking": response.Generated,
			"delta.thinking":     response.Generated,
			"delta.partial_json": response.Generated,

			"usage.iterations[]":       response.OnItem(addIteration),
			"usage.iterations[].type":  response.ItemKind,
			"usage.iterations[].model": response.ItemModel,
		},
		anthropicCounts(response.ItemNumber).Under("usage.iterations[]"),
		response.Join(anthropicCounts(response.Number), response.Fields{
			"server_tool_use.web_search_requests": response.Number(response.WebSearches),
			"service_tier":                        response.Tier,
			"inference_geo":                       response.Region,
			"speed":                               response.OnValue("fast", (*response.Tally).SetFast),
		}).Under("usage", "message.usage"),
	),
	Events: map[string]response.Event{"message_start": response.Placeholder, "message_stop": response.Last},

	Error: func(_ http.Header, r Refusal) any {
		return newOpenAIError(errorType(r.Status), errorType(r.Status), r.Message)
	},
	Quotas: anthropicQuotas,
})

// On Vertex, the models of other publishers share this operation, and some of those take n.
var messages = &Operation{Keys: request.Keys{samplesKey}, Caps: []request.Cap{{Key: "max_tokens"}}}

var (
	advisor     = request.Keys{stepModelKey, {Name: "max_uses", Fact: toolUses}, {Name: "max_tokens", Fact: stepOutput}}
	addedTool   = request.At("tool.definition", advisor...)
	blockSource = request.Key{Name: "source", Fact: attachment("media_type")}
)

var anthropicQuotas = &QuotaHeaders{
	Prefix:   "Anthropic-Ratelimit-",
	Requests: QuotaNames{"Anthropic-Ratelimit-Requests-Limit", "Anthropic-Ratelimit-Requests-Remaining", "Anthropic-Ratelimit-Requests-Reset"},
	Tokens:   QuotaNames{"Anthropic-Ratelimit-Tokens-Limit", "Anthropic-Ratelimit-Tokens-Remaining", "Anthropic-Ratelimit-Tokens-Reset"},
	Reset:    func(at time.Time) string { return at.UTC().Format(time.RFC3339) },
}

// compaction is the one edit of the context that runs a model.
func compaction(f *request.Facts, value jsontext.Value) {
	if bytes.HasPrefix(request.Text(value), []byte("compact")) {
		f.Tools.Steps++
	}
}

// billingPolicy admits only the policy that is the default anyway.
func billingPolicy(f *request.Facts, value jsontext.Value) {
	var policy map[string]jsontext.Value
	err := json.Unmarshal(value, &policy) // which refuses a repeated key
	isDefault := len(policy) == 0 || len(policy) <= 2 && string(policy["bill_to"]) == `"self"` && (len(policy) == 1 || policy["type"] != nil)
	f.OtherAccount = f.OtherAccount || err != nil || !isDefault
}

func anthropicCounts(number func(response.Count) response.Field) response.Fields {
	return response.Fields{
		"input_tokens":                             number(response.BareInput),
		"output_tokens":                            number(response.Output),
		"output_tokens_details.thinking_tokens":    number(response.Reasoning),
		"cache_read_input_tokens":                  number(response.ExtraRead),
		"cache_creation_input_tokens":              number(response.ExtraWrite),
		"cache_creation.ephemeral_1h_input_tokens": number(response.CacheWrite1h),
	}
}

func countBlock(t *response.Tally, kind []byte) {
	switch {
	case bytes.HasSuffix(kind, []byte("tool_use")):
		t.CountCall()
	case bytes.HasSuffix(kind, []byte("thinking")): // what is shown of it is a summary
		t.ShowReasoning()
	}
}

// addIteration takes one of the runs of a model that the answer took. The top-level counts
// cover those of the type "message", or just the fallback if there was one.
func addIteration(t *response.Tally, item *response.Item) {
	switch {
	case item.Is("message"):
		t.AddStep(response.Attempt, item)
	case item.Is("fallback_message"):
		t.AddStep(response.Fallback, item)
	case item.Is("compaction"), item.Is("advisor_message"):
		t.AddStep(response.ExtraStep, item)
	}
}
