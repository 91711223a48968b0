package dialect

import (
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// OpenAI's transcriptions, translations and speech.
var _ = register(Dialect{
	Base: openAI,
	Routes: []Route{
		run("/v1/audio/transcriptions", request.InForm, transcription),
		run("/v1/audio/translations", request.InForm, transcription),
		run("/v1/audio/speech", request.InJSON, speech),
	},
	Fields: response.Fields{
		"text":     response.Transcript,
		"duration": response.Number(response.Duration),
	},
	Events: map[string]response.Event{
		"transcript.text.delta":    response.ContentDelta,
		"transcript.text.done":     response.Last,
		"transcription.text.delta": response.ContentDelta, // Mistral's
		"transcription.done":       response.Last,
		"speech.audio.done":        response.Last,
	},
})

var (
	transcription = &Operation{Unit: Seconds}
	speech        = &Operation{Unit: Characters, Keys: request.Keys{{Name: "input", Fact: characters}}}
)

func characters(f *request.Facts, value jsontext.Value) {
	f.Characters = max(f.Characters, int64(utf8.RuneCount(request.Text(value))))
}
