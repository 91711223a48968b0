package dialect

import (
	"cmp"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// OpenAI's chat, completions, embeddings and moderations. Its error and its model list have
// Anthropic's fields too, because both SDKs ask at the same paths.
var openAI = register(Dialect{
	Name: "openai",
	Routes: []Route{
		run("/v1/chat/completions", request.InJSON, chat),
		run("/v1/completions", request.InJSON, completion),
		run("/v1/embeddings", request.InJSON, embedding),
		{Method: "POST", Path: "/v1/moderations", Action: Chat, Model: request.InJSON, Default: Optional, Operation: moderation},
		get("/v1/models", Models, request.NoModel),
		get("/v1/models/{model...}", Models, request.InPath),
	},
	AccountHeaders: []string{"Openai-Organization", "Openai-Project"},

	Keys: request.Keys{
		{Name: "stream_options", Kind: request.StreamOptions, Once: true},
		request.At("moderation", modelKey),
		{Name: "reasoning_effort", Fact: reasoning},
		{Name: "max_completion_tokens", Fact: request.MaxOutput},
		{Name: "best_of", Fact: samples},
		{Name: "prediction", Fact: predictedOutput},
		{Name: "web_search_options", Fact: searches},
		{Name: "user", Fact: request.EndUser(1)},
		{Name: "safety_identifier", Fact: request.EndUser(2)},
	},
	MediaKeys:   []string{"image_url", "file_data"},
	SurveyKeys:  request.Keys{request.At("messages.content", imageURL)},
	SurveyHints: []string{"image_url"},

	Fields: response.Join(
		response.Fields{
			"service_tier":            response.Tier,
			"usage":                   response.UsageObject,
			"choices[]":               response.Choice,
			"choices[].text":          response.Content,
			"choices[].finish_reason": response.OnText(endChoice),
			"choices[].error":         response.Error,
			"choices[].error.code":    response.ErrorCode,
			"choices[].error.message": response.ErrorMessage,

			"choices[].message.tool_calls[]":             response.WholeCall,
			"choices[].message.function_call":            response.WholeCall,
			"choices[].delta.tool_calls[]":               response.CallPiece,
			"choices[].delta.tool_calls[].id":            response.CallID,
			"choices[].delta.tool_calls[].function.name": response.CallName,
			"choices[].delta.function_call":              response.CallPiece,
			"choices[].delta.function_call.name":         response.CallName,
		},
		response.Fields{
			"content":                         response.Content,
			"content[].text":                  response.Content,
			"refusal":                         response.Content,
			"audio.transcript":                response.Content,
			"reasoning":                       response.Generated,
			"reasoning_content":               response.Generated,
			"function_call.arguments":         response.Generated,
			"tool_calls[].function.arguments": response.Generated,
			"tool_calls[].custom.input":       response.Generated,
		}.Under("choices[].message", "choices[].delta"),
		openAIUsage.Under("usage"),
	),

	Error: func(_ http.Header, r Refusal) any {
		kind := errorType(r.Status)
		switch r.Status {
		case http.StatusPaymentRequired:
			return newOpenAIError("insufficient_quota", "insufficient_quota", r.Message)
		case http.StatusTooManyRequests:
			return newOpenAIError(cmp.Or(r.Unit, kind), "rate_limit_exceeded", r.Message)
		default:
			return newOpenAIError(kind, kind, r.Message)
		}
	},
	Quotas: openAIQuotas,
	Models: openAIModels,
	Model:  func(_ *http.Request, id string) any { return newOpenAIModel(id) },
})

var (
	chatKeys = request.Keys{{Name: "n", Fact: choices}}

	chat = &Operation{UsageOption: true, Keys: chatKeys, Caps: []request.Cap{{Key: "max_tokens"}, {Key: "max_completion_tokens", Weak: true}}}

	completion = &Operation{
		UsageOption: true, Caps: []request.Cap{{Key: "max_tokens"}},
		Keys: request.Merge(chatKeys, request.Keys{{Name: "prompt", Fact: prompts}, {Name: "suffix", Fact: sharedInput}}),
	}
	moderation = &Operation{Unit: Nothing, Streams: Never, NoOutput: true}
)

// imageURL is a string, or an object with one.
var imageURL = request.Key{Name: "image_url", Kind: request.Holder, Fact: pictureURL, Inside: request.Keys{{Name: "url", Fact: pictureURL}}}

// predictedOutput is billed as output even where the model rejects it.
func predictedOutput(f *request.Facts, value jsontext.Value) {
	f.ExtraOutput = max(f.ExtraOutput, int64(len(value)))
}

var openAIQuotas = &QuotaHeaders{
	Prefix:   "X-Ratelimit-",
	Requests: QuotaNames{"X-Ratelimit-Limit-Requests", "X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"},
	Tokens:   QuotaNames{"X-Ratelimit-Limit-Tokens", "X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens"},
	Reset:    func(at time.Time) string { return max(time.Until(at)+time.Second-1, 0).Truncate(time.Second).String() },
}

func endChoice(t *response.Tally, reason []byte) {
	t.EndChoice()
	if string(reason) == "error" {
		t.Fail()
	}
}

// openAIUsage is the usage object of all its APIs.
var openAIUsage = response.Join(
	response.Fields{
		"prompt_tokens":     response.Number(response.Input),
		"input_tokens":      response.Number(response.BareInput),
		"completion_tokens": response.Number(response.Output),
		"output_tokens":     response.Number(response.Output),
		"total_tokens":      response.Number(response.Total),
		"seconds":           response.Number(response.BilledSeconds),
	},
	response.Fields{
		"cached_tokens":                      response.Number(response.CacheRead),
		"cache_write_tokens":                 response.Number(response.CacheWrite),
		"audio_tokens":                       response.Number(response.InputAudio),
		"image_tokens":                       response.Number(response.InputImage),
		"video_tokens":                       response.Number(response.InputVideo),
		"cached_tokens_details.audio_tokens": response.Number(response.CacheReadAudio),
		"cached_tokens_details.image_tokens": response.Number(response.CacheReadImage),
	}.Under("prompt_tokens_details", "prompt_token_details", "input_tokens_details", "input_token_details"),
	response.Fields{
		"reasoning_tokens": response.Number(response.Reasoning),
		"audio_tokens":     response.Number(response.OutputAudio),
		"image_tokens":     response.Number(response.OutputImage),
	}.Under("completion_tokens_details", "output_tokens_details"),
)

type (
	openAIError struct {
		Type  string            `json:"type"`
		Error openAIErrorDetail `json:"error"`
	}
	openAIErrorDetail struct {
		Type    string  `json:"type"`
		Message string  `json:"message"`
		Code    string  `json:"code"`
		Param   *string `json:"param"`
	}
	openAIList struct {
		Object  string        `json:"object"`
		Data    []openAIModel `json:"data"`
		HasMore bool          `json:"has_more"`
		FirstID *string       `json:"first_id"`
		LastID  *string       `json:"last_id"`
		// Codex needs this key. One entry that lacks a field of its schema would void the
		// list, so there are none.
		Models []struct{} `json:"models,omitzero"`
	}
	openAIModel struct {
		ID          string `json:"id"`
		Object      string `json:"object"`
		Created     int64  `json:"created"`
		OwnedBy     string `json:"owned_by"`
		Type        string `json:"type"`
		DisplayName string `json:"display_name"`
		CreatedAt   string `json:"created_at"`
	}
)

func newOpenAIError(kind, code, message string) openAIError {
	return openAIError{Type: "error", Error: openAIErrorDetail{Type: kind, Code: code, Message: message}}
}

// errorType returns Anthropic's name for a status. OpenAI's clients go by the status, but for 402
// and 429.
func errorType(status int) string {
	switch {
	case status == http.StatusUnauthorized:
		return "authentication_error"
	case status == http.StatusPaymentRequired:
		return "billing_error"
	case status == http.StatusForbidden:
		return "permission_error"
	case status == http.StatusNotFound:
		return "not_found_error"
	case status == http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case status >= http.StatusInternalServerError:
		return "api_error"
	default:
		return "invalid_request_error"
	}
}

func openAIModels(r *http.Request, ids []string) any {
	list := openAIList{Object: "list", Data: each(ids, newOpenAIModel)}
	if len(ids) > 0 {
		list.FirstID, list.LastID = &ids[0], &ids[len(ids)-1]
	}
	if r.URL.Query().Has("client_version") {
		list.Models = []struct{}{}
	}
	return list
}

func newOpenAIModel(id string) openAIModel {
	return openAIModel{ID: id, Object: "model", OwnedBy: "proxy", Type: "model", DisplayName: id, CreatedAt: epoch}
}
