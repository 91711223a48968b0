package dialect

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// Google's Gemini API.
var gemini = register(Dialect{
	Name:   "gemini",
	Routes: geminiRoutes(),
	Claims: speaksGemini,

	TokenHeader:    googleKeyHeader,
	TokenParameter: "key",
	AccountHeaders: []string{"X-Goog-User-Project", "X-Goog-Quota-User", "X-Goog-Fieldmask", "X-Goog-Request-Params", "X-Http-Method-Override"},
	DropParameter:  dropGoogleParameter,

	OwnKeys: withSnakeCase(request.Keys{
		request.At("requests", modelKey),
		{Name: "generateContentRequest", Kind: request.Embedded},
		capHolder("generationConfig",
			request.Key{Name: "maxOutputTokens", Fact: request.MaxOutput},
			request.Key{Name: "candidateCount", Fact: choices},
			request.At("thinkingConfig", request.Key{Name: "thinkingBudget", Fact: thinkingBudget},
				request.Key{Name: "thinkingLevel", Fact: reasoning}, request.Key{Name: "includeThoughts", Fact: reasoning}),
			request.At("routingConfig", request.At("manualMode", googleModelName), request.Key{Name: "autoMode", Kind: request.Indirect}),
			request.Key{Name: "modelConfig", Kind: request.Indirect}),
		request.At("tools", request.Key{Name: "googleSearch", Fact: searches}, request.Key{Name: "googleSearchRetrieval", Fact: searches},
			request.Key{Name: "enterpriseWebSearch", Fact: searches}),
		request.At("tools.retrieval.vertexRagStore.ragRetrievalConfig.ranking",
			request.At("llmRanker", googleModelName), request.At("rankService", googleModelName)),
	}),
	MediaKeys: []string{"fileUri", "file_uri", "thoughtSignature", "thought_signature", "bytesBase64Encoded"},
	SurveyKeys: withSnakeCase(request.Keys{
		request.At("contents.parts", inlineData, fileData, request.At("functionResponse.parts", inlineData, fileData)),
	}),
	SurveyHints: []string{"data", "fileData", "file_data"},
	Spellings:   googleSpellings,
	Resource:    "models/",

	Fields: response.Join(
		response.Fields{
			"modelVersion": response.OnText(func(t *response.Tally, name []byte) { t.SetModel(bytes.TrimPrefix(name, []byte("models/"))) }),
			"error.status": response.ErrorType,

			"promptFeedback.blockReason": response.OnText(func(t *response.Tally, _ []byte) { t.Complete() }),
		},
		response.Fields{
			"finishReason":                         response.OnText(func(t *response.Tally, _ []byte) { t.Complete() }),
			"content.parts[].text":                 response.Content,
			"content.parts[].executableCode.code":  response.Generated,
			"content.parts[].functionCall":         response.WholeCall,
			"content.parts[].thought":              response.OnValue("true", (*response.Tally).ShowReasoning),
			"content.parts[].thoughtSignature":     response.OnText(func(t *response.Tally, _ []byte) { t.ShowReasoning() }),
			"groundingMetadata.webSearchQueries[]": response.OnText(func(t *response.Tally, _ []byte) { t.Counts().Add(response.WebSearches, 1) }),
		}.Under("candidates[]"),
		response.Join(
			response.Fields{
				"promptTokenCount":        response.Number(response.Input),
				"toolUsePromptTokenCount": response.Number(response.ExtraInput),
				"cachedContentTokenCount": response.Number(response.CacheRead),
				"candidatesTokenCount":    response.Number(response.Output),
				"thoughtsTokenCount":      response.Number(response.ExtraOutput),
				"totalTokenCount":         response.Number(response.Total),
				"serviceTier":             response.Tier,
			},
			modalities(map[string]response.Count{"AUDIO": response.InputAudio, "IMAGE": response.InputImage, "VIDEO": response.InputVideo},
				"promptTokensDetails", "promptTokenDetails", "toolUsePromptTokensDetails"),
			modalities(map[string]response.Count{"AUDIO": response.CacheReadAudio, "IMAGE": response.CacheReadImage, "VIDEO": response.CacheReadVideo},
				"cacheTokensDetails"),
			modalities(map[string]response.Count{"AUDIO": response.OutputAudio, "IMAGE": response.OutputImage}, "candidatesTokensDetails"),
		).Under("usageMetadata"),
	),
	Headers: response.Fields{"X-Gemini-Service-Tier": response.Tier},

	Error: func(_ http.Header, r Refusal) any {
		detail := googleErrorDetail{Code: r.Status, Message: r.Message, Status: googleStatus(r.Status)}
		if r.RetryAfter > 0 {
			detail.Details = []googleRetryInfo{{"type.googleapis.com/google.rpc.RetryInfo", roundUp(r.RetryAfter, time.Second) + "s"}}
		}
		return googleError{detail}
	},
	Models: func(_ *http.Request, ids []string) any { return geminiList{each(ids, newGeminiModel)} },
	Model:  func(_ *http.Request, id string) any { return newGeminiModel(id) },
})

// OpenAI's API, as Google serves it beside its own.
var _ = register(Dialect{
	Base: openAI,
	Routes: []Route{
		run("/v1beta/openai/chat/completions", request.InJSON, chat),
		run("/v1beta/openai/embeddings", request.InJSON, embedding),
		get("/v1beta/openai/models", Models, request.NoModel),
	},
	DropParameter: dropGoogleParameter,
	Spellings:     googleSpellings,
	Resource:      "models/",
})

const googleKeyHeader = "X-Goog-Api-Key"

var (
	googleModelName = request.Key{Name: "modelName", Kind: request.ModelName}
	inlineData      = request.Key{Name: "inlineData", Fact: attachment("mimeType", "mime_type")}
	fileData        = request.Key{Name: "fileData", Fact: attachment()}

	googleCapNames = []string{"maxOutputTokens", "max_output_tokens"}
	googleCaps     = []request.Cap{{Key: "generationConfig", Inside: googleCapNames}, {Key: "generation_config", Inside: googleCapNames}}
)

func geminiRoutes() (routes []Route) {
	for _, version := range []string{"/v1beta", "/v1", "/v1alpha"} {
		list, one := get(version+"/models", Models, request.NoModel), get(version+"/models/{model...}", Models, request.InPath)
		list.Shared, one.Shared = version == "/v1", version == "/v1" // with OpenAI
		routes = slices.Concat(routes, []Route{list, one},
			googleMethods(version+"/models/{model}", ""), googleMethods(version+"/tunedModels/{model}", "tunedModels/"))
	}
	return routes
}

// googleMethods returns the routes of a model's resource. prefix goes before its id, to make
// the model's name.
func googleMethods(resource, prefix string) []Route {
	routes := []Route{
		run(resource+":generateContent", request.InPath, &Operation{Streams: Never, Caps: googleCaps}),
		run(resource+":streamGenerateContent", request.InPath, &Operation{Streams: Always, Caps: googleCaps}),
		run(resource+":embedContent", request.InPath, embedding),
		run(resource+":batchEmbedContents", request.InPath, embedding),
		run(resource+":predict", request.InPath, prediction),
		ask(resource+":countTokens", request.InPath),
		ask(resource+":computeTokens", request.InPath),
	}
	for i := range routes {
		routes[i].ModelPrefix = prefix
	}
	return routes
}

// prediction makes embeddings or images.
var prediction = &Operation{
	Streams: Never, NoOutput: true, Samples: 4,
	Keys: withSnakeCase(request.Keys{
		{Name: "instances", Fact: instances},
		request.At("parameters", request.Key{Name: "sampleCount", Fact: samples}),
	}),
	Fields: response.Fields{
		"predictions[].embeddings.statistics.token_count": response.Summand(response.Input),
		"predictions[].bytesBase64Encoded":                countImage,
		"predictions[].gcsUri":                            countImage,
	},
}

func instances(f *request.Facts, value jsontext.Value) {
	for range request.Elements(value) {
		f.Instances++
	}
}

var googlePath = regexp.MustCompile(`^/v1(alpha|beta1?)/|^/v1/(projects|publishers|tunedModels)/|^/v1/models/.+:[a-z]+[A-Z]\w+$`)

// speaksGemini goes by the path or, where that is OpenAI's too, by the place of the key.
func speaksGemini(r *http.Request) bool {
	if googlePath.MatchString(r.URL.Path) {
		return true
	}
	return r.Header.Get("Authorization")+r.Header.Get("X-Api-Key") == "" && (r.Header.Get(googleKeyHeader) != "" || r.URL.Query().Has("key"))
}

// dropGoogleParameter knows the parameters that any Google API takes, with or without a "$".
// They could hide the usage of an answer, or choose the account.
func dropGoogleParameter(name, value string) bool {
	switch strings.ToLower(strings.TrimPrefix(name, "$")) {
	case "alt":
		return value != "sse" && value != "json"
	case "key", "access_token", "oauth_token", "userproject", "quotauser", "fields", "callback", "httpmethod", "ct", "outputdefaults":
		return true
	default:
		return false
	}
}

var googleResource = regexp.MustCompile(`^(projects/\w[\w.:-]*/locations/[\w-]+/)?(publishers/[\w-]+/)?models/`)

// googleSpellings takes the name of a resource for the model's id.
func googleSpellings(model string) (id, _ string) {
	if !strings.Contains(model, "/") {
		return model, ""
	}
	return model[len(googleResource.FindString(model)):], ""
}

var capital = regexp.MustCompile(`[A-Z]`)

// withSnakeCase adds to each key the spelling that Google takes too.
func withSnakeCase(keys request.Keys) (both request.Keys) {
	for _, key := range keys {
		key.Inside = withSnakeCase(key.Inside)
		both = append(both, key)
		if capital.MatchString(key.Name) {
			key.Name = strings.ToLower(capital.ReplaceAllString(key.Name, "_$0"))
			both = append(both, key)
		}
	}
	return both
}

// modalities returns the fields of lists of {modality, tokenCount}. What they leave out is text.
func modalities(counts map[string]response.Count, lists ...string) response.Fields {
	fields := response.Fields{}
	for _, list := range lists {
		fields[list+"[].modality"] = response.ItemKind
		fields[list+"[].tokenCount"] = response.ItemNumber(response.Total)
		fields[list+"[]"] = response.OnItem(func(t *response.Tally, item *response.Item) {
			if count, ok := counts[string(item.Kind)]; ok {
				t.Counts().Add(count, item.Counts.Get(response.Total))
			}
		})
	}
	return fields
}

type (
	googleError struct {
		Error googleErrorDetail `json:"error"`
	}
	googleErrorDetail struct {
		Code    int               `json:"code"`
		Message string            `json:"message"`
		Status  string            `json:"status"`
		Details []googleRetryInfo `json:"details,omitempty"`
	}
	googleRetryInfo struct {
		Type  string `json:"@type"`
		Delay string `json:"retryDelay"`
	}
	geminiList struct {
		Models []geminiModel `json:"models"`
	}
	geminiModel struct {
		Name        string   `json:"name"`
		DisplayName string   `json:"displayName"`
		Methods     []string `json:"supportedGenerationMethods"`
	}
)

func googleStatus(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "UNAUTHENTICATED"
	case http.StatusForbidden:
		return "PERMISSION_DENIED"
	case http.StatusNotFound:
		return "NOT_FOUND"
	case http.StatusPaymentRequired, http.StatusTooManyRequests:
		return "RESOURCE_EXHAUSTED"
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return "DEADLINE_EXCEEDED"
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return "UNAVAILABLE"
	}
	if status >= http.StatusInternalServerError {
		return "INTERNAL"
	}
	return "INVALID_ARGUMENT"
}

func newGeminiModel(id string) geminiModel {
	name := id
	if !strings.HasPrefix(id, "models/") && !strings.HasPrefix(id, "tunedModels/") {
		name = "models/" + id
	}
	return geminiModel{Name: name, DisplayName: id, Methods: []string{"generateContent", "countTokens", "embedContent"}}
}
