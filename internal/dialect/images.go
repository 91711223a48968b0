package dialect

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// OpenAI's images. An edit comes as a form or as JSON.
var _ = register(Dialect{
	Base: openAI,
	Routes: []Route{
		run("/v1/images/generations", request.InJSON, imaging),
		run("/v1/images/edits", request.InForm, imaging),
	},
	Keys:      request.Keys{request.At("svg", modelKey)},
	MediaKeys: []string{"mask"},
	Events: map[string]response.Event{
		"image_generation.completed": response.Image,
		"image_edit.completed":       response.Image,
	},
})

var imaging = &Operation{
	Unit: Images,
	// These decide the price, so they must not read in two ways.
	Keys: request.Keys{
		{Name: "n", Once: true, Fact: choices},
		{Name: "size", Once: true, Fact: func(f *request.Facts, value jsontext.Value) { f.ImageSize = request.Name(value) }},
		{Name: "quality", Once: true, Fact: func(f *request.Facts, value jsontext.Value) { f.ImageQuality = request.Name(value) }},
	},
	Fields: response.Fields{
		"data[]":  response.OnObject((*response.Tally).CountImage),
		"size":    response.ImageSize,
		"quality": response.ImageQuality,

		"svg_usage":               response.OnItem(func(t *response.Tally, item *response.Item) { t.AddStep(response.ExtraStep, item) }),
		"svg_usage.model":         response.ItemModel,
		"svg_usage.input_tokens":  response.ItemNumber(response.Input),
		"svg_usage.output_tokens": response.ItemNumber(response.Output),
	},
}
