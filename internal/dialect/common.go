package dialect

import (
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
	streamed   = &Operation{Streams: Always}
)

// The keys and facts that several APIs have.
var (
	modelKey = request.Key{Name: "model", Kind: request.ModelName}
	typeKey  = request.Key{Name: "type", Kind: request.Tag}

	maxOutput = request.Largest(func(f *request.Facts) *int64 { return &f.MaxOutput })
	choices   = request.Largest(func(f *request.Facts) *int64 { return &f.Choices })
)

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

// Refuse writes an error that the API's clients can parse.
func (d *Dialect) Refuse(w http.ResponseWriter, status int, message string) {
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		// Without a hint, SDKs give up before a store's first reconnect is over.
		w.Header().Set("Retry-After", "1")
	}
	Reply(w, status, d.Error(w.Header(), status, message))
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
