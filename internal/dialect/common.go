package dialect

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// What nearly all APIs agree on.
var _ = register(Dialect{
	AccountHeaders: []string{"Authorization", "Proxy-Authorization", "X-Api-Key"},
	Keys: request.Keys{
		{Name: "model", Kind: request.ModelName, Once: true},
		{Name: "stream", Kind: request.Stream, Once: true},
		{Name: "max_tokens", Fact: request.MaxOutput},
		{Name: "tools", Fact: hasTools},
	},
	MediaKeys: []string{"url", "uri", "data", "bytes", "image", "images", "audio"},
	Fields: response.Fields{
		"type":  response.EventType,
		"model": response.Model,

		"error":         response.Error,
		"error.type":    response.ErrorType,
		"error.code":    response.ErrorCode,
		"error.message": response.ErrorMessage,
		"code":          response.ErrorCode,
		"message":       response.ErrorMessage,
	},
	Events: map[string]response.Event{"error": response.Failure},
})

// The operations that need nothing of their own.
var (
	generation = &Operation{}
	plain      = &Operation{Streams: Never}
	embedding  = &Operation{Streams: Never, NoOutput: true}
	streamed   = &Operation{Streams: Always}
)

// The keys and facts that several APIs have.
var (
	modelKey   = request.Key{Name: "model", Kind: request.ModelName}
	typeKey    = request.Key{Name: "type", Kind: request.Tag, Fact: toolType}
	samplesKey = request.Key{Name: "n", Fact: samples}
	// stepModelKey is the model of a tool that reads the whole conversation.
	stepModelKey = request.Key{Name: "model", Kind: request.ModelName, Fact: func(f *request.Facts, _ jsontext.Value) { f.Tools.Steps++ }}

	choices     = request.Largest(func(f *request.Facts) *int64 { return &f.Choices })
	samples     = request.Largest(func(f *request.Facts) *int64 { return &f.Samples })
	extraOutput = request.Largest(func(f *request.Facts) *int64 { return &f.ExtraOutput })
	toolUses    = request.Largest(func(f *request.Facts) *int64 { return &f.Tools.MaxUses })
	stepOutput  = request.Largest(func(f *request.Facts) *int64 { return &f.Tools.MaxOutput })
)

// capHolder returns the key of an object that has the cap on the output.
func capHolder(name string, inside ...request.Key) request.Key {
	return request.Key{Name: name, Kind: request.Holder, Fact: request.CapHolder, Inside: inside}
}

func hasTools(f *request.Facts, _ jsontext.Value) { f.Tools.Any = true }

func searches(f *request.Facts, _ jsontext.Value) {
	f.Tools.Search = true
	f.Tools.Hosted++
}

// sharedInput is the fact of text that is read with each document or prompt.
func sharedInput(f *request.Facts, value jsontext.Value) { f.SharedBytes += int64(len(value)) }

func mayBeFast(f *request.Facts, _ jsontext.Value) { f.Fast = true }

// toolType knows the tools that cost more than their definitions do.
func toolType(f *request.Facts, value jsontext.Value) {
	kind, tools := request.Text(value), &f.Tools
	if string(kind) == "function" || string(kind) == "custom" {
		return
	}
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return bytes.Contains(kind, []byte(part)) })
	}
	search, code, images := has("web_search", "file_search"), has("code_interpreter"), has("image_generation")
	tools.Search, tools.Code, tools.Images = tools.Search || search, tools.Code || code, tools.Images || images
	tools.BuiltIn++
	switch {
	case search, code, images, has("web_fetch", "code_execution", "tool_search", "mcp"):
		tools.Hosted++
	case has("advisor", "subagent", "fusion"):
		tools.Delegates++
	}
}

// thinkingBudget is a cap on reasoning, which some providers count beside that on the answer.
func thinkingBudget(f *request.Facts, value jsontext.Value) {
	reasoning(f, value)
	extraOutput(f, value)
}

// reasoning is the fact of a setting that turns reasoning on, unless its value says no.
func reasoning(f *request.Facts, value jsontext.Value) {
	off := []string{"null", "false", "0", `""`, `"none"`, `"disabled"`}
	f.Reasoning = f.Reasoning || !slices.Contains(off, string(value))
}

// prompts is the fact of a prompt that may be a list of prompts. A list of numbers is one prompt.
func prompts(f *request.Facts, value jsontext.Value) {
	var n int64
	for kind := range request.Elements(value) {
		if kind == '0' {
			return
		}
		n++
	}
	f.Prompts = max(f.Prompts, n)
}

// countImage is the field of an image that has been generated.
var countImage = response.OnText(func(t *response.Tally, _ []byte) { t.CountImage() })

const epoch = "1970-01-01T00:00:00Z"

func each[T any](ids []string, entry func(string) T) []T {
	entries := make([]T, len(ids))
	for i, id := range ids {
		entries[i] = entry(id)
	}
	return entries
}

// Reply writes an answer of our own.
func Reply[Body any](w http.ResponseWriter, status int, body Body) {
	text, _ := json.Marshal(body) // of strings and numbers, which cannot fail
	text = append(text, '\n')
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(text) // fails only when the client has left
}
