// Package response reads the usage off an upstream's answer as it passes by, in one pass and
// in constant memory.
//
// It knows the framings: JSON, a JSON array, server-sent events, NDJSON and AWS's event
// stream. It knows no API: a [Format] says what the values in the documents mean.
package response

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// Format is how the answers of an API are read.
type Format struct {
	paths   *jsonstream.Paths[Field]
	events  map[string]Event
	headers Fields
}

// NewFormat compiles the fields of documents, the types of events, and the fields of HTTP
// headers by their canonical names.
func NewFormat(fields Fields, events map[string]Event, headers Fields) *Format {
	return &Format{jsonstream.Compile(fields), events, headers}
}

type framing int

const (
	undecided framing = iota // until the first byte
	wholeJSON
	jsonArray // whose elements are the chunks of a stream
	jsonLines
	serverEvents
	awsEvents
	plainText
	opaque
)

// Options describe an answer.
type Options struct {
	Format *Format
	// Header is the answer's. Its content type decides the framing, since SDKs send the same
	// Accept whether or not they stream.
	Header http.Header
	// StreamAsked decides when the content type does not.
	StreamAsked bool
	// WithholdUsage takes the chunk that has only usage out of an event stream.
	WithholdUsage bool
	// Opaque means that the bytes are in an encoding that cannot be read.
	Opaque bool
	// Transcript means that an answer which is labelled as text may be just that, even if it
	// begins like JSON.
	Transcript bool
	// Prompts is how many the request has, and Choices how many answers it asks to each.
	Prompts, Choices int64
}

// Reader follows one answer.
type Reader struct {
	tally   Tally
	json    *jsonstream.Scanner[Field]
	framing framing
	sse     sseReader
	aws     *awsReader // if that is the framing

	contentType      string
	streamAsked      bool
	prompts, choices int64

	mayBeText bool  // the answer is read as JSON, but may be a transcript
	jsonBytes int64 // of such an answer
}

// NewReader returns a reader of one answer.
func NewReader(options Options) *Reader {
	r := &Reader{
		contentType: strings.ToLower(options.Header.Get("Content-Type")),
		streamAsked: options.StreamAsked,
		prompts:     max(options.Prompts, 1),
		choices:     max(options.Choices, 1),
	}
	r.mayBeText = options.Transcript && r.labelledAsText()
	r.tally.events, r.tally.split.wanted = options.Format.events, r.prompts*r.choices
	r.json = jsonstream.NewScanner(options.Format.paths, &r.tally)
	r.sse = sseReader{tally: &r.tally, json: r.json, withhold: options.WithholdUsage}
	r.readHeaders(options.Format.headers, options.Header)

	switch {
	case options.Opaque:
		r.framing = opaque
	case strings.Contains(r.contentType, "event-stream"):
		r.framing = serverEvents
	case strings.Contains(r.contentType, "ndjson"), strings.Contains(r.contentType, "jsonl"):
		r.framing = jsonLines
	case strings.Contains(r.contentType, "amazon.eventstream"):
		r.framing, r.aws = awsEvents, &awsReader{tally: &r.tally, json: r.json}
	}
	return r
}

func (r *Reader) readHeaders(fields Fields, header http.Header) {
	for name, values := range header {
		if field := fields[name]; field != nil && len(values) > 0 {
			field(&r.tally, &jsonstream.Value{Kind: jsonstream.String, Text: []byte(values[0]), Size: int64(len(values[0]))})
		}
	}
	if counts := &r.tally.doc.counts; !counts.empty() { // they cover the whole body, which is yet to come
		r.tally.counted, r.tally.finalInHeader = counts.Has(Output), true
		r.tally.counts, *counts = *counts, Counts{}
	}
}

// Streaming reports whether the answer is a stream, as far as is known.
func (r *Reader) Streaming() bool { return r.framing >= jsonArray && r.framing <= awsEvents }

// MayWithhold reports whether Scan may return other bytes than it was given.
func (r *Reader) MayWithhold() bool {
	return r.sse.withhold && (r.framing == serverEvents || r.framing == undecided && !strings.Contains(r.contentType, "json"))
}

// Scan reads the next piece, and returns what should go to the client: p itself,
// unless usage is withheld. The result is valid until the next call.
func (r *Reader) Scan(p []byte) []byte {
	if r.framing == undecided {
		r.decide(p)
	}
	switch r.framing {
	case serverEvents:
		return r.sse.scan(p)
	case awsEvents:
		r.aws.scan(p)
	case jsonLines:
		r.scanLines(p)
	case wholeJSON, jsonArray:
		r.scanJSON(p)
	case plainText: // a transcript as text, SRT or VTT
		r.tally.generatedBytes += int64(len(p))
	case undecided, opaque:
	}
	return p
}

func (r *Reader) scanLines(p []byte) {
	for line := range bytes.Lines(p) {
		r.json.Write(line)
		if line[len(line)-1] == '\n' { // a broken line spoils no other
			r.json.Reset()
			r.tally.closeDocument(true)
		}
	}
}

func (r *Reader) scanJSON(p []byte) {
	r.json.Write(p)
	switch {
	case r.mayBeText:
		r.jsonBytes += int64(len(p))
	case r.tally.continues && r.framing == wholeJSON:
		r.framing = jsonLines // a stream, under another content type
	case r.json.Idle():
		r.tally.finished = true
	}
}

func (r *Reader) decide(p []byte) {
	for len(p) > 0 && strings.IndexByte(" \t\r\n\ufeff", p[0]) >= 0 { // by byte: a mark can be split
		p = p[1:]
	}
	if len(p) == 0 {
		return
	}
	isArray := p[0] == '[' && strings.Contains(r.contentType, "json")
	switch {
	case isArray && r.streamAsked:
		r.framing = jsonArray
	case isArray, p[0] == '{':
		r.framing = wholeJSON
	case r.streamAsked:
		r.sse.withhold = r.MayWithhold()
		r.framing = serverEvents
	case r.labelledAsText():
		r.framing = plainText
	default:
		r.framing = opaque
	}
}

func (r *Reader) labelledAsText() bool {
	return r.contentType == "" || strings.HasPrefix(r.contentType, "text/") || strings.Contains(r.contentType, "subrip")
}

// End is called after the last piece. It returns the bytes that Scan still held back.
func (r *Reader) End() []byte {
	r.json.End()
	return r.sse.end()
}

// Finished reports whether the answer has said that it is over. A client may hang
// up, satisfied, as soon as it gets the piece that was scanned last.
func (r *Reader) Finished() bool { return r.tally.finished }

// GeneratedBytes is that of [Reader.Usage], and costs nothing.
func (r *Reader) GeneratedBytes() int64 { return r.tally.generatedBytes }

// ShowsReasoning reports whether the answer has shown that the model thinks unseen.
func (r *Reader) ShowsReasoning() bool { return r.tally.reasons }

// Thinking reports whether it has shown that since its last text.
func (r *Reader) Thinking() bool {
	return r.tally.reasons && r.tally.reasonedAt == r.tally.generatedBytes
}

// Usage returns what the answer has told so far.
func (r *Reader) Usage() Usage {
	u := r.tally.usage(r.choices, r.prompts)
	if r.jsonBytes > 0 && u.InputMissing && u.GeneratedBytes == 0 && !u.Failed {
		u.GeneratedBytes, u.OutputMissing = r.jsonBytes, true
	}
	return u
}
