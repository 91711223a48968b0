package dialect

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// Reranking, as Cohere, Jina and vLLM have it.
var _ = register(Dialect{
	Base:   openAI,
	Routes: []Route{run("/v1/rerank", request.InJSON, rerank)},
	Fields: response.Fields{
		"meta.billed_units.search_units":  response.Number(response.SearchUnits),
		"meta.billed_units.input_tokens":  response.Number(response.Input),
		"meta.billed_units.output_tokens": response.Number(response.Output),
		"usage.search_units":              response.Number(response.SearchUnits),
	},
})

var rerank = &Operation{
	Unit: Documents, Streams: Never, NoOutput: true,
	Keys: request.Keys{
		{Name: "documents", Fact: documents},
		{Name: "query", Fact: sharedInput},
		{Name: "instruction", Fact: sharedInput},
	},
}

func documents(f *request.Facts, value jsontext.Value) {
	for range request.Elements(value) {
		f.Documents++
	}
}
