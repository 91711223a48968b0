package dialect

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// Amazon Bedrock, with a bearer key. Converse is one format for all models, and invoke has
// each model's own.
var _ = register(Dialect{
	Name: "bedrock",
	Base: anthropic, // for the keys of Claude's requests
	Routes: []Route{
		run("/model/{model}/converse", request.InPath, &Operation{Streams: Never, Caps: converseCaps}),
		run("/model/{model}/converse-stream", request.InPath, &Operation{Streams: Always, Caps: converseCaps}),
		run("/model/{model}/invoke", request.InPath, &Operation{Streams: Never, Keys: invokeKeys, Caps: invokeCaps, Fields: invokeFields}),
		run("/model/{model}/invoke-with-response-stream", request.InPath, &Operation{Streams: Always, Keys: invokeKeys, Caps: invokeCaps, Fields: invokeFields}),
		ask("/model/{model}/count-tokens", request.InPath),
		get("/foundation-models", Models, request.NoModel),
		get("/foundation-models/{model}", Models, request.InPath),
	},
	Claims: func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/model/") },
	AccountHeaders: []string{
		"X-Amz-Security-Token", "X-Amzn-Bedrock-Projectidentifier", "X-Amzn-Bedrock-Service-Tier", "X-Amzn-Bedrock-Performanceconfig-Latency",
	},

	OwnKeys: request.Keys{
		{Name: "additionalModelRequestFields", Kind: request.Embedded},
		{Name: "projectIdentifier", Fact: func(f *request.Facts, value jsontext.Value) { f.OtherAccount = f.OtherAccount || value.Kind() != 'n' }},
		capHolder("inferenceConfig", request.Key{Name: "maxTokens", Fact: request.MaxOutput}, request.Key{Name: "max_new_tokens", Fact: request.MaxOutput}),
		{Name: "toolConfig", Fact: hasTools},
		{Name: "performanceConfig", Fact: mayBeFast},
		request.At("reasoningConfig", request.Key{Name: "type", Fact: reasoning}),
		capHolder("textGenerationConfig", request.Key{Name: "maxTokenCount", Fact: request.MaxOutput}),
		{Name: "max_gen_len", Fact: request.MaxOutput},
	},
	SurveyKeys: request.Keys{request.At("messages.content", converseImage, request.At("toolResult.content", converseImage))},
	// An id says which region's price applies, and the name in an answer does not.
	PriceRequested: true,

	Fields: response.Join(
		converseEvent,
		response.Fields{
			"text":                                response.Content,
			"reasoningContent.reasoningText.text": response.Generated,
			"toolUse":                             response.WholeCall,
		}.Under("output.message.content[]"),
		bedrockCounts.Under("amazon-bedrock-invocationMetrics"),
		response.Fields{
			"amazon-bedrock-invocationMetrics": response.OnObject((*response.Tally).FinishWithDocument),
			"__type":                           response.ErrorType,
		},
	),
	Headers: response.Fields{
		"X-Amzn-Bedrock-Input-Token-Count":             response.Number(response.BareInput),
		"X-Amzn-Bedrock-Output-Token-Count":            response.Number(response.Output),
		"X-Amzn-Bedrock-Cache-Read-Input-Token-Count":  response.Number(response.ExtraRead),
		"X-Amzn-Bedrock-Cache-Write-Input-Token-Count": response.Number(response.ExtraWrite),
		"X-Amzn-Bedrock-Service-Tier":                  response.Tier,
		bedrockErrorHeader:                             response.ErrorType,
	},
	Events: map[string]response.Event{"metadata": response.Last},

	Error: func(header http.Header, r Refusal) any {
		kind := bedrockErrorType(r.Status)
		if r.Final { // the SDKs retry a ThrottlingException, whatever its headers say
			kind = bedrockErrorType(http.StatusPaymentRequired)
		}
		header.Set(bedrockErrorHeader, kind)
		return bedrockError{Type: kind, Message: r.Message}
	},
	Models: func(_ *http.Request, ids []string) any { return bedrockList{each(ids, newBedrockModel)} },
	Model:  func(_ *http.Request, id string) any { return bedrockDetails{newBedrockModel(id)} },
})

const bedrockErrorHeader = "X-Amzn-Errortype"

var (
	converseImage = request.At("image", request.Key{Name: "source", Fact: picture})
	converseCaps  = []request.Cap{{Key: "inferenceConfig", Inside: []string{"maxTokens"}}}

	invokeCaps = []request.Cap{
		{Key: "max_tokens", Family: "anthropic."},
		{Key: "max_tokens", Family: "mistral."},
		{Key: "max_tokens", Family: "cohere."},
		{Key: "max_gen_len", Family: "meta."},
		{Key: "textGenerationConfig", Inside: []string{"maxTokenCount"}, Family: "amazon.titan"},
		{Key: "inferenceConfig", Inside: []string{"maxTokens", "max_new_tokens"}, Family: "amazon.nova"},
	}
	invokeKeys = request.Keys{
		{Name: "max_tokens_to_sample", Fact: request.MaxOutput},
		{Name: "maxTokens", Fact: request.MaxOutput},
		samplesKey,
		{Name: "num_generations", Fact: samples},
		{Name: "numResults", Fact: samples},
		{Name: "samples", Fact: samples},
		request.At("imageGenerationConfig", request.Key{Name: "numberOfImages", Fact: samples}),
	}
)

// The input counts leave the cache out.
var bedrockCounts = response.Fields{
	"inputTokens":               response.Number(response.BareInput),
	"inputTokenCount":           response.Number(response.BareInput),
	"outputTokens":              response.Number(response.Output),
	"outputTokenCount":          response.Number(response.Output),
	"totalTokens":               response.Number(response.Total),
	"cacheReadInputTokens":      response.Number(response.ExtraRead),
	"cacheReadInputTokenCount":  response.Number(response.ExtraRead),
	"cacheWriteInputTokens":     response.Number(response.ExtraWrite),
	"cacheWriteInputTokenCount": response.Number(response.ExtraWrite),

	"cacheDetails[].ttl":         response.ItemKind,
	"cacheDetails[].inputTokens": response.ItemNumber(response.CacheWrite1h),
	"cacheDetails[]": response.OnItem(func(t *response.Tally, item *response.Item) {
		if item.Is("1h") {
			t.Counts().Add(response.CacheWrite1h, item.Counts.Get(response.CacheWrite1h))
		}
	}),
}

// converseEvent is the fields of a stream's events, and the rest of those of a plain answer.
var converseEvent = response.Join(
	bedrockCounts.Under("usage"),
	response.Fields{
		"delta.text":                        response.Content,
		"delta.toolUse.input":               response.Generated,
		"delta.reasoningContent.text":       response.Generated,
		"delta.reasoningContent":            response.OnObject((*response.Tally).ShowReasoning),
		"start.toolUse":                     response.WholeCall,
		"performanceConfig.latency":         response.OnValue("optimized", (*response.Tally).SetFast),
		"serviceTier.type":                  response.Tier,
		"trace.promptRouter.invokedModelId": response.Model,
	},
)

// invokeFields is the formats of the models that have no API elsewhere. Their counts are in
// the headers, or in the last event's metrics.
var invokeFields = response.Join(
	converseEvent.Under("contentBlockDelta", "contentBlockStart", "metadata"), // Nova
	response.Fields{
		"outputText":              response.Content, // Titan
		"results[].outputText":    response.Content,
		"results[].tokenCount":    response.Summand(response.Output),
		"inputTextTokenCount":     response.Number(response.BareInput),
		"generation":              response.Content, // Llama
		"prompt_token_count":      response.Number(response.BareInput),
		"generation_token_count":  response.Number(response.Output),
		"outputs[].text":          response.Content, // Mistral
		"generations[].text":      response.Content, // Cohere
		"completions[].data.text": response.Content, // AI21
		"completion":              response.Content, // the first Claudes
		"images[]":                countImage,
		"artifacts[].base64":      countImage,
	},
)

type (
	bedrockError struct {
		Type    string `json:"__type"`
		Message string `json:"message"`
	}
	bedrockList struct {
		Models []bedrockModel `json:"modelSummaries"`
	}
	bedrockDetails struct {
		Model bedrockModel `json:"modelDetails"`
	}
	bedrockModel struct {
		ID   string `json:"modelId"`
		ARN  string `json:"modelArn"`
		Name string `json:"modelName"`
	}
)

func bedrockErrorType(status int) string {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return "AccessDeniedException"
	case http.StatusPaymentRequired:
		return "ServiceQuotaExceededException"
	case http.StatusNotFound:
		return "ResourceNotFoundException"
	case http.StatusTooManyRequests:
		return "ThrottlingException"
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return "ServiceUnavailableException"
	}
	if status >= http.StatusInternalServerError {
		return "InternalServerException"
	}
	return "ValidationException"
}

func newBedrockModel(id string) bedrockModel {
	return bedrockModel{ID: id, ARN: "arn:aws:bedrock:::foundation-model/" + id, Name: id}
}
