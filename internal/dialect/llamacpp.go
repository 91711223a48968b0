package dialect

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// The own API of llama.cpp's server. With several answers, a plain one is a list of them.
var _ = register(Dialect{
	Name: "llamacpp",
	Base: openAI,
	Routes: []Route{
		run("/completion", request.InJSON, llamaCompletion),
		run("/completions", request.InJSON, llamaCompletion),
	},
	Keys: request.Keys{
		{Name: "lora", Kind: request.Indirect}, // adapters, by number
		{Name: "n_cmpl", Fact: choices},
		{Name: "n_predict", Fact: request.MaxOutput},
	},
	MediaKeys: []string{"multimodal_data"},
	// On OpenAI's routes, a plain answer with several choices has the usage of the first alone.
	Fields: response.Fields{"timings": response.OnObject((*response.Tally).CountFirstChoiceOnly)},
})

var llamaCompletion = &Operation{
	Caps: []request.Cap{{Key: "n_predict"}, {Key: "max_tokens"}},
	Keys: request.Keys{
		{Name: "prompt", Fact: prompts},
		{Name: "n", Fact: choices},
		// This one selects the keys of the answer, and so could hide its counts.
		{Name: "response_fields", Fact: hidesUsage},
	},
	Fields: response.Fields{
		"content":          response.Content,
		"stop":             response.OnValue("true", (*response.Tally).EndChoice),
		"tokens_evaluated": response.Number(response.Input),
		"tokens_predicted": response.Number(response.Output),
		"timings.cache_n":  response.Number(response.CacheRead),
	},
}

func hidesUsage(f *request.Facts, value jsontext.Value) {
	for range request.Elements(value) {
		f.HidesUsage = true
	}
}
