// Package answer reads the usage off an upstream's answer as it passes by, in
// constant memory: JSON, server-sent events or NDJSON, from any of the known APIs.
package answer

import (
	"bytes"
	"strings"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

type framing int

const (
	undecided framing = iota // until the first byte
	wholeJSON
	jsonLines
	events
	plainText
	opaque
)

// Reader follows one answer.
type Reader struct {
	tally   tally
	json    *jsonstream.Scanner[field]
	framing framing
	sse     eventReader

	contentType string
	streamAsked bool
}

// Options describe an answer.
type Options struct {
	// ContentType is the answer's. SDKs send the same Accept whether or not they stream.
	ContentType string
	// StreamAsked decides when the content type does not.
	StreamAsked bool
	// WithholdUsage takes the chunk that has only usage out of an event stream.
	WithholdUsage bool
	// Opaque means that the bytes are in an encoding that cannot be read.
	Opaque bool
}

// NewReader returns a reader of one answer.
func NewReader(options Options) *Reader {
	r := &Reader{contentType: strings.ToLower(options.ContentType), streamAsked: options.StreamAsked}
	r.json = jsonstream.NewScanner(paths, &r.tally)
	r.sse = eventReader{tally: &r.tally, json: r.json, withhold: options.WithholdUsage}
	switch {
	case options.Opaque:
		r.framing = opaque
	case strings.Contains(r.contentType, "event-stream"):
		r.framing = events
	case strings.Contains(r.contentType, "ndjson"), strings.Contains(r.contentType, "jsonl"):
		r.framing = jsonLines
	}
	return r
}

// Streaming reports whether the answer is a stream, as far as is known.
func (r *Reader) Streaming() bool { return r.framing == events || r.framing == jsonLines }

// MayWithhold reports whether Scan may return other bytes than it was given.
func (r *Reader) MayWithhold() bool {
	return r.sse.withhold && (r.framing == events || r.framing == undecided && !strings.Contains(r.contentType, "json"))
}

// Scan reads the next piece, and returns what should go to the client: p itself,
// unless usage is withheld. The result is valid until the next call.
func (r *Reader) Scan(p []byte) []byte {
	if r.framing == undecided {
		r.decide(p)
	}
	switch r.framing {
	case events:
		return r.sse.scan(p)
	case jsonLines:
		for line := range bytes.Lines(p) {
			if r.json.Write(line); line[len(line)-1] == '\n' { // a broken line spoils no other
				r.json.Reset()
				r.tally.forgetDocument()
			}
		}
	case wholeJSON:
		r.json.Write(p)
		switch {
		case r.tally.ollamaStream:
			r.framing = jsonLines // Ollama's stream, under another content type
		case r.json.Idle():
			r.tally.finished = true
		}
	case plainText: // a transcript as text, SRT or VTT
		r.tally.generatedBytes += int64(len(p))
	case undecided, opaque:
	}
	return p
}

func (r *Reader) decide(p []byte) {
	for len(p) > 0 && strings.IndexByte(" \t\r\n\ufeff", p[0]) >= 0 { // by byte: a mark can be split
		p = p[1:]
	}
	switch {
	case len(p) == 0:
	case p[0] == '{', p[0] == '[' && strings.Contains(r.contentType, "json"):
		r.framing = wholeJSON
	case r.streamAsked:
		r.sse.withhold = r.MayWithhold()
		r.framing = events
	case r.contentType == "" || strings.HasPrefix(r.contentType, "text/") || strings.Contains(r.contentType, "subrip"):
		r.framing = plainText
	default:
		r.framing = opaque
	}
}

// End is called after the last piece. It returns the bytes that Scan still held back.
func (r *Reader) End() []byte {
	r.json.End()
	return r.sse.end()
}

// Finished reports whether the answer has said that it is over. A client may hang
// up, satisfied, as soon as it gets the piece that was scanned last.
func (r *Reader) Finished() bool { return r.tally.finished }

// Usage returns what the answer has told so far.
func (r *Reader) Usage() Usage { return r.tally.usage() }
