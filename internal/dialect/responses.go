package dialect

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// OpenAI's Responses API.
var _ = register(Dialect{
	Base: openAI,
	Routes: []Route{
		run("/v1/responses", request.InJSON, responses),
		run("/v1/responses/compact", request.InJSON, plain),
		ask("/v1/responses/input_tokens", request.InJSON),
	},

	Keys: request.Keys{
		responsesTools,
		request.At("input", responsesTools), // the results of a tool search
		{Name: "background", Fact: background},
		{Name: "max_output_tokens", Fact: request.MaxOutput},
		{Name: "max_tool_calls", Fact: toolUses},
		request.At("reasoning",
			request.Key{Name: "effort", Fact: reasoning}, request.Key{Name: "summary", Fact: reasoning},
			request.Key{Name: "max_tokens", Fact: thinkingBudget}, request.Key{Name: "enabled", Fact: reasoning}),
	},
	MediaKeys:  []string{"file_url", "result", "encrypted_content"},
	SurveyKeys: request.Keys{request.At("input", request.At("content", imageURL), request.At("output", imageURL))},

	Fields: response.Join(
		responseObject, responseObject.Under("response"),
		response.Fields{
			"output[].content[].text": response.Content, // a stream has sent these as deltas
			"output[].arguments":      response.Generated,

			"delta":                  response.Delta,
			"item":                   response.OnItem(func(t *response.Tally, item *response.Item) { countItem(t, item, false) }),
			"item.type":              response.ItemKind,
			"item.container_id":      response.OnText((*response.Tally).UseContainer),
			"response.model":         response.Model,
			"response.service_tier":  response.Tier,
			"response.error":         response.Error,
			"response.error.type":    response.ErrorType,
			"response.error.code":    response.ErrorCode,
			"response.error.message": response.ErrorMessage,
		},
		openAIUsage.Under("response.usage"),
	),
	Events: map[string]response.Event{
		"response.output_text.delta":  response.ContentDelta,
		"response.refusal.delta":      response.ContentDelta,
		"response.audio.delta":        response.MediaDelta,
		"response.output_audio.delta": response.MediaDelta,
		"response.output_item.added":  response.AddsItem,
		"response.completed":          response.Last,
		"response.incomplete":         response.Last,
		"response.failed":             response.Last | response.Failure,
		"response.error":              response.Failure,
	},
})

var responses = &Operation{Caps: []request.Cap{{Key: "max_output_tokens"}}}

var responsesTools = request.Key{
	Name: "tools", Kind: request.Holder,
	Inside: request.Keys{typeKey, modelKey, request.At("svg", modelKey), {Name: "container", Fact: existingContainer}},
	Variants: []request.Variant{{Prefix: "image_generation", Inside: request.Keys{
		{Name: "model", Fact: func(f *request.Facts, value jsontext.Value) { f.ImageModel = cmp.Or(request.Name(value), f.ImageModel) }},
	}}},
}

// DefaultImageModel is what the image tool runs if it is not told.
const DefaultImageModel = "gpt-image-1"

// background knows the backgrounds that an image can have too.
func background(f *request.Facts, value jsontext.Value) {
	off := []string{"false", "null", `"transparent"`, `"opaque"`, `"auto"`}
	f.Background = f.Background || !slices.Contains(off, string(value))
}

// existingContainer counts a container that is named by its id, and so has been paid for.
func existingContainer(f *request.Facts, value jsontext.Value) {
	if value.Kind() == '"' {
		f.Containers = 1
	}
}

// responseObject is what a whole answer has, and a stream's last event under "response".
var responseObject = response.Join(
	response.Fields{
		"output[]":                           response.OnItem(func(t *response.Tally, item *response.Item) { countItem(t, item, true) }),
		"output[].type":                      response.ItemKind,
		"output[].container_id":              response.OnText((*response.Tally).UseContainer),
		"tool_usage.web_search.num_requests": response.Number(response.WebSearches),
		"tool_usage.image_gen":               response.OnItem(addImageStep),
	},
	response.Fields{
		"input_tokens":                      response.ItemNumber(response.Input),
		"input_tokens_details.image_tokens": response.ItemNumber(response.InputImage),
		"output_tokens":                     response.ItemNumber(response.Output),
		"output_tokens_details.text_tokens": response.ItemNumber(response.Reasoning),
	}.Under("tool_usage.image_gen"),
)

func countItem(t *response.Tally, item *response.Item, listed bool) {
	switch {
	case item.Is("reasoning"):
		t.ShowReasoning()
	case item.Is("web_search_call"):
		t.CountItemCall(response.WebSearch, listed)
	case item.Is("file_search_call"):
		t.CountItemCall(response.FileSearch, listed)
	case bytes.HasSuffix(item.Kind, []byte("_call")):
		t.CountItemCall(response.OtherTool, listed)
	}
}

// addImageStep takes all of the image tool's output for images, but for the text that the
// model thought in.
func addImageStep(t *response.Tally, item *response.Item) {
	n := &item.Counts
	n.Set(response.OutputImage, n.Get(response.Output)-n.Get(response.Reasoning))
	t.AddStep(response.ImageStep, item)
}
