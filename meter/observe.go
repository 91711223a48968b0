package meter

import (
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/usagestore"
)

// Observation is what [Config.Observe] learns of one metered request.
type Observation struct {
	// Event is as the store got it. The store may still read the values that it points to.
	Event     usagestore.Event
	Operation Operation
	// Usage has the details that the event lacks, such as the tokens of reasoning or of audio.
	// It leaves out the steps of other models, which the event's counts include.
	Usage price.Usage

	// These three count from the moment when the meter got the request. Admitted is when the
	// handler was called, after any wait for a limit. FirstByte is when the handler first wrote
	// to the answer's body, or zero if it never did. Duration is when the answer ended.
	Admitted, FirstByte, Duration time.Duration
	// Storing is how long the store then took. The answer's last bytes waited for it.
	Storing time.Duration

	// Streamed means that the answer was a stream.
	Streamed bool
	// Estimated and Unpriced mean that the event counts among those of [Stats].
	Estimated, Unpriced bool
	// Stored is false if the store failed to take the event.
	Stored bool
}

// Operation is the kind of work that a route does, whatever its API.
type Operation string

// The operations. The first five are spelt as in OpenTelemetry's conventions for generative AI,
// which have no names for the others.
const (
	Chat            Operation = "chat"
	TextCompletion  Operation = "text_completion"
	GenerateContent Operation = "generate_content"
	Embeddings      Operation = "embeddings"
	InvokeAgent     Operation = "invoke_agent"
	Rerank          Operation = "rerank"
	Transcription   Operation = "transcription"
	Speech          Operation = "speech"
	ImageGeneration Operation = "image_generation"
	Moderation      Operation = "moderation"
)

var operationsByUnit = [...]Operation{
	dialect.Documents:  Rerank,
	dialect.Seconds:    Transcription,
	dialect.Characters: Speech,
	dialect.Images:     ImageGeneration,
	dialect.Nothing:    Moderation,
}

func (d *draft) operation() Operation {
	route := d.inbound.Route
	ends := func(suffix string) bool { return strings.HasSuffix(route.Path, suffix) }
	switch api := route.Dialect.Name; {
	case route.Unit != dialect.Tokens:
		return operationsByUnit[route.Unit]
	case route.NoOutput && d.usage.Images > 0: // Google has one route for both
		return ImageGeneration
	case route.NoOutput:
		return Embeddings
	case api == "a2a" || api == "acp" || api == "agui":
		return InvokeAgent
	case ends(":generateContent") || ends(":streamGenerateContent"):
		return GenerateContent
	case ends("/completions") && !ends("/chat/completions") || ends("/completion") || ends("/api/generate"):
		return TextCompletion
	}
	return Chat
}

// timings are the moments of an exchange that only an observer needs, as times since its start.
type timings struct{ admitted, firstByte time.Duration }

// mark sets one of the exchange's timings to now, unless it is set or nobody observes. Only the
// handler's goroutine calls it.
func (x *exchange) mark(timing *time.Duration) {
	if x.meter.config.Observe == nil || *timing != 0 {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	*timing = max(time.Since(x.started), 1) // as a coarse clock may not have moved
}

// observe shows Config.Observe an event that the store has just been given.
func (m *Meter) observe(d *draft, stored bool) {
	if m.config.Observe == nil {
		return
	}
	o := Observation{
		Event:     d.event,
		Operation: d.operation(),
		Usage:     d.usage.Usage,
		Admitted:  d.marked.admitted,
		FirstByte: d.marked.firstByte,
		Duration:  max(d.ended.Sub(d.started), d.marked.admitted, d.marked.firstByte),
		Storing:   time.Since(d.ended),
		Streamed:  d.streamed,
		Estimated: d.estimated,
		Unpriced:  d.isUnpriced(),
		Stored:    stored,
	}
	m.guard("Observe", nil, func() { m.config.Observe(d.storeContext, o) })
}
