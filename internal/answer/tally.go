package answer

import (
	"bytes"
	"strconv"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// maxCount is beyond any real count. A larger one is treated as not reported.
const maxCount = 1e12

type count struct {
	value    float64
	reported bool
}

// tally adds up the documents of one answer: its body, or each event of its stream.
type tally struct {
	// The last value that is present wins: streams repeat their counts, never in parts.
	counts [lastCount]count
	extra  steps
	model  []byte // still escaped

	contentBytes, generatedBytes int64 // the second includes the first
	// countedBytes is generatedBytes as of the last output count that was meant as such.
	countedBytes int64
	counted      bool

	calls, finalCalls int64
	lastCallID        []byte

	failed                      bool
	failureType, failureMessage []byte
	ollamaStream, ollamaDone    bool
	finished                    bool

	doc      document // being read
	previous document
	docType  []byte
}

// steps is the tokens of Anthropic's iterations.
type steps [stepWritten + 1]float64

// document is what is known of the current document.
type document struct {
	deltaBytes, wholeTextBytes int64
	hasChoice, hasUsage        bool
	hasOutput                  bool
	failed, itemIsCall         bool
	finalCalls                 int64

	newCall, hasCallID bool // of the current piece of a tool call

	step, stepSum steps
	stepIsExtra   bool
}

// Value implements jsonstream.Sink.
func (t *tally) Value(f field, v *jsonstream.Value) {
	switch v.Kind {
	case jsonstream.String:
		t.text(f, v)
	case jsonstream.CutString:
		if f == content || f == generated {
			t.text(f, v)
		}
	case jsonstream.Literal:
		t.literal(f, v.Text)
	case jsonstream.Object:
		t.object(f)
	case jsonstream.Array:
		if f == iterations {
			t.extra = t.doc.stepSum
		}
	}
}

func (t *tally) text(f field, v *jsonstream.Value) {
	doc := &t.doc
	switch f {
	case content:
		t.contentBytes += v.Size
		t.generatedBytes += v.Size
	case generated:
		t.generatedBytes += v.Size
	case delta:
		doc.deltaBytes += v.Size
	case wholeText:
		doc.wholeTextBytes += v.Size
	case model:
		if v.Size > 0 {
			t.model = append(t.model[:0], v.Text...)
		}
	case eventType:
		t.docType = append(t.docType[:0], v.Text...)
	case callID:
		if doc.hasCallID = v.Size > 0; doc.hasCallID {
			doc.newCall = !bytes.Equal(v.Text, t.lastCallID)
			t.lastCallID = append(t.lastCallID[:0], v.Text...)
		}
	case callName:
		doc.newCall = doc.newCall || !doc.hasCallID && v.Size > 0
	case blockType:
		if hasSuffix(v.Text, "tool_use") {
			t.calls++
		}
	case itemType:
		doc.itemIsCall = hasSuffix(v.Text, "_call")
	case finalItemType:
		if hasSuffix(v.Text, "_call") {
			doc.finalCalls++
		}
	case iterationType:
		doc.stepIsExtra = string(v.Text) == "compaction" || string(v.Text) == "advisor_message"
	case failure, failureMessage:
		doc.failed = doc.failed || v.Size > 0
		t.failureMessage = append(t.failureMessage[:0], v.Text...)
	case failureType:
		t.failureType = append(t.failureType[:0], v.Text...)
	default:
		t.number(f, v.Text) // some servers quote them
	}
}

func (t *tally) literal(f field, text []byte) {
	switch {
	case f == done:
		t.ollamaDone = string(text) == "true"
		t.ollamaStream = t.ollamaStream || !t.ollamaDone
	case string(text) != "null":
		t.number(f, text)
	}
}

func (t *tally) number(f field, text []byte) {
	if f >= lastCount {
		return
	}
	n, err := strconv.ParseFloat(string(text), 64)
	if valid := err == nil && n >= 0 && n <= maxCount; !valid {
		return
	}
	if f <= stepWritten {
		t.doc.step[f] = n
		return
	}
	t.counts[f] = count{n, true}
	t.doc.hasOutput = t.doc.hasOutput || f == outputTokens
}

func (t *tally) object(f field) {
	doc := &t.doc
	switch f {
	case choice:
		doc.hasChoice = true
	case usageObject:
		doc.hasUsage = true
	case wholeCall:
		t.calls++
	case callPiece:
		if doc.newCall {
			t.calls++
		}
		doc.newCall, doc.hasCallID = false, false
	case iteration:
		if doc.stepIsExtra {
			for i, n := range doc.step {
				doc.stepSum[i] += n
			}
		}
		doc.step, doc.stepIsExtra = steps{}, false
	case failure:
		doc.failed = true
	default:
	}
}

// EndDocument implements jsonstream.Sink. It settles what depends on the type of an
// event, which may have come last.
func (t *tally) EndDocument() {
	doc, final := &t.doc, true
	switch string(t.docType) {
	case "":
		t.contentBytes += doc.wholeTextBytes
		t.generatedBytes += doc.wholeTextBytes
	case "response.output_text.delta", "response.refusal.delta", "transcript.text.delta", "TEXT_MESSAGE_CONTENT":
		t.contentBytes += doc.deltaBytes
	case "response.audio.delta", "response.output_audio.delta":
		doc.deltaBytes = 0 // base64
	case "response.output_item.added":
		if doc.itemIsCall {
			t.calls++
		}
	case "message_start":
		final = false // its output count is a placeholder
	case "message_stop", "response.completed", "response.incomplete", "transcript.text.done", "RUN_FINISHED", "run.completed":
		t.finished = true
	case "response.failed", "RUN_ERROR", "run.failed":
		t.finished, doc.failed = true, true
	case "error":
		doc.failed = true
	}

	t.generatedBytes += doc.deltaBytes
	if doc.hasOutput && final {
		t.counted, t.countedBytes = true, t.generatedBytes
	}
	t.finalCalls = max(t.finalCalls, doc.finalCalls)
	t.failed = t.failed || doc.failed
	t.finished = t.finished || t.ollamaDone
	t.previous = *doc
	t.forgetDocument()
}

func (t *tally) forgetDocument() { t.doc, t.docType = document{}, t.docType[:0] }

func hasSuffix(text []byte, suffix string) bool { return bytes.HasSuffix(text, []byte(suffix)) }
