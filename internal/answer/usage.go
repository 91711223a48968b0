package answer

import (
	"math"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Usage is what an answer has told so far.
type Usage struct {
	// Model is the one that answered, or "".
	Model string

	// Input includes CacheRead and CacheWrite, and Output includes reasoning.
	Input, Output         int64
	CacheRead, CacheWrite *int64
	AudioSeconds          *float64
	// InputMissing means that the answer did not report its input. OutputMissing
	// means that it generated something that its output count does not cover.
	InputMissing, OutputMissing bool

	ToolCalls int64
	// ContentBytes is the text for the user. GeneratedBytes adds reasoning and tool
	// arguments.
	ContentBytes, GeneratedBytes int64

	// Failed means that the body held an error, perhaps with a type and a message.
	Failed                      bool
	FailureType, FailureMessage string
}

func (t *tally) usage() Usage {
	counts := &t.counts
	u := Usage{
		Model:          unescape(t.model),
		Output:         whole(counts[outputTokens].value + t.extra[stepOutput]),
		CacheRead:      first(counts[cachedTokens], counts[extraRead]).plus(t.extra[stepRead]),
		CacheWrite:     first(counts[cacheWriteTokens], counts[extraWritten]).plus(t.extra[stepWritten]),
		ToolCalls:      max(t.calls, t.finalCalls),
		ContentBytes:   t.contentBytes,
		GeneratedBytes: t.generatedBytes,
		Failed:         t.failed,
		FailureType:    unescape(t.failureType),
		FailureMessage: unescape(t.failureMessage),
	}

	input := counts[promptTokens]
	switch total := counts[totalTokens]; {
	case input.reported:
	case counts[inputTokens].reported:
		input = count{counts[inputTokens].value + counts[extraRead].value + counts[extraWritten].value, true}
	case total.reported:
		input = count{max(total.value-counts[outputTokens].value, 0), true}
	}
	u.Input = whole(input.value + t.extra[stepInput] + t.extra[stepRead] + t.extra[stepWritten])

	seconds := first(counts[billedSeconds], counts[audioDuration])
	if seconds.reported {
		u.AudioSeconds = &seconds.value
	}
	if !input.reported && (seconds.reported || counts[searchUnits].reported) {
		return u // billed in another unit than tokens
	}

	// Ollama leaves zeros out: the input's if all was cached, and both for a load.
	omitted := t.ollamaDone && (t.counted || t.generatedBytes == 0 && u.ToolCalls == 0)
	placeholder := u.Input == 0 && !t.counted && !t.finished // as some streams start with
	u.InputMissing = (!input.reported || placeholder) && !omitted
	if t.counted {
		u.OutputMissing = t.generatedBytes > t.countedBytes && !t.finished
	} else {
		u.OutputMissing = t.generatedBytes > 0 || u.ToolCalls > 0 || counts[outputTokens].reported
	}
	return u
}

func first(a, b count) count {
	if a.reported {
		return a
	}
	return b
}

// plus returns the sum, or nil if there is nothing to tell.
func (c count) plus(extra float64) *int64 {
	if !c.reported && extra == 0 {
		return nil
	}
	return new(whole(c.value + extra))
}

func whole(n float64) int64 { return int64(math.Round(min(n, maxCount))) }

func unescape(text []byte) string {
	s := string(text)
	if !strings.Contains(s, `\`) {
		return s
	}
	// A text that was cut inside an escape keeps what came before.
	plain, _ := jsontext.AppendUnquote(nil, `"`+s+`"`)
	return string(plain)
}
