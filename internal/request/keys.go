package request

import (
	"bytes"
	"unicode/utf8"
)

// keyKind is what the value of a JSON key means to us.
type keyKind int

const (
	ignored       keyKind = iota
	modelName             // a string that names a model
	modelList             // a list of model names, or of objects with one
	holder                // an object, or a list of them, with keys of its own to check
	indirect              // picks models without naming them
	stream                // turns streaming on
	streamOptions         // holds includeUsage
	includeUsage          // makes a chat stream report its usage
	background            // detaches the run from the request
	documents             // what a rerank ranks
)

type watchedKey struct {
	name   string
	kind   keyKind
	inside keySet // of a holder
}

type keySet []watchedKey

// The places where an API, or a gateway that may sit upstream, takes a model.
// Any other "model" key is data: tool schemas and metadata use the word freely.
var (
	topLevelKeys = keySet{
		{name: "model", kind: modelName},
		{name: "stream", kind: stream},
		{name: "stream_options", kind: streamOptions},
		{name: "background", kind: background},
		{name: "documents", kind: documents},
		{name: "tools", kind: holder, inside: toolKeys},
		{name: "input", kind: holder, inside: keySet{{name: "tools", kind: holder, inside: toolKeys}}},
		{name: "moderation", kind: holder, inside: modelKey},
		{name: "svg", kind: holder, inside: modelKey},
		{name: "models", kind: modelList},
		{name: "fallbacks", kind: modelList},
		{name: "context_window_fallbacks", kind: modelList},
		{name: "content_policy_fallbacks", kind: modelList},
		{name: "user_config", kind: indirect},
		{name: "api_base", kind: indirect},
		{name: "preset", kind: indirect},
		{name: "lora_path", kind: indirect},
	}
	toolKeys         = keySet{{name: "model", kind: modelName}, {name: "svg", kind: holder, inside: modelKey}}
	modelKey         = keySet{{name: "model", kind: modelName}}
	streamOptionKeys = keySet{{name: "include_usage", kind: includeUsage}}
)

// find looks an unescaped key up as encoding/json would, whatever its case.
func (s keySet) find(name []byte) watchedKey {
	length := utf8.RuneCount(name)
	for _, key := range s {
		if len(key.name) == length && bytes.EqualFold(name, []byte(key.name)) {
			return key
		}
	}
	return watchedKey{}
}
