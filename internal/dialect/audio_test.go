package dialect_test

import (
	"strings"
	"testing"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
)

func TestSpeechIsBilledInTheUnitOfItsPrice(t *testing.T) {
	speak := func(model, contentType, answer string) call {
		return call{
			target: "/v1/audio/speech", body: `{"input":"Grüß Gott, Welt"}`, token: tokenstore.Row{Model: model, Provider: "openai"},
			contentType: contentType, answer: answer,
		}
	}
	failing := speak("tts-1", jsonType, `{"error":{"type":"busy"}}`)
	failing.status = 429
	checkBills(t, map[string]bill{
		"by the character":       {call: speak("tts-1", "audio/mpeg", "ID3"), counts: "0+0", cost: 15 * 15e-6, pricing: "builtin-litellm@2026-08-01 characters=15"},
		"by the token":           {call: speak("gpt-4o-mini-tts", "audio/mpeg", "ID3"), counts: "5+21 usage_estimated", cost: 5*0.6e-6 + 21*12e-6},
		"by reported tokens":     {call: speak("gpt-4o-mini-tts", sseType, sse(`{"type":"speech.audio.done","usage":{"input_tokens":4,"output_tokens":50}}`)), counts: "4+50", cost: 4*0.6e-6 + 50*12e-6},
		"not at all if it fails": {call: failing, counts: "0+0 failed busy"},
		"a transcript as text": {
			call:   call{target: "/v1/audio/transcriptions", price: prices(meter.Price{AudioMinute: 60}), contentType: "text/plain", answer: "twenty-eight bytes of words."},
			counts: "1+7 usage_estimated", cost: 2,
		},
	})
}

func TestATranscriptThatBeginsLikeJSONIsBilledAsText(t *testing.T) {
	checkBills(t, map[string]bill{"text": {
		call: call{
			target: "/v1/audio/transcriptions", price: prices(meter.Price{AudioMinute: 1}),
			contentType: "text/plain", answer: "{}  " + strings.Repeat("word", 209),
		},
		counts: "1+210 usage_estimated", cost: 1,
	}})
}
