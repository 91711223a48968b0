package response

import (
	"bytes"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// maxHeld is far more than a chunk with only usage in it can be.
const maxHeld = 64 << 10

const doneMarker = "[DONE]"

// lineKind is what the current line of an event stream is.
type lineKind int

const (
	lineStart   lineKind = iota // its field name is not whole yet, or it is blank
	dataLine                    // also an error line, and JSON outside any field, as Gemini's errors are
	eventLine                   // it names the event
	commentLine                 // a keep-alive
	otherLine
)

// sseReader passes the data of server-sent events to a JSON scanner.
type sseReader struct {
	tally *Tally
	json  *jsonstream.Scanner[Field]

	line     lineKind
	word     [len("error") + 1]byte // the start of the field's name, and then of the event's
	wordSize int
	marker   int // the bytes of doneMarker that the event's data has begun with, or -1
	hasData  bool
	bareJSON bool // the event is JSON outside any field, over any number of lines
	isError  bool
	wrapped  bool // its data is being read as the member "error" of an object

	// An event is held back until it is clear that it has more than usage in it.
	withhold  bool
	passing   bool
	held, out []byte
}

// scan returns the bytes to pass on.
func (e *sseReader) scan(p []byte) []byte {
	e.out = e.out[:0]
	for rest := p; len(rest) > 0; {
		piece := rest
		if i := bytes.IndexByte(rest, '\n'); i >= 0 {
			piece = rest[:i+1]
		}
		rest = rest[len(piece):]

		e.scanLine(piece)
		if e.withhold {
			e.hold(piece)
		}
		if piece[len(piece)-1] == '\n' {
			e.endLine()
		}
	}
	if e.withhold {
		return e.out
	}
	return p
}

// scanLine takes a line or a part of one.
func (e *sseReader) scanLine(p []byte) {
	if e.line == lineStart {
		p = e.scanFieldName(p)
	}
	switch e.line {
	case dataLine:
		e.matchDone(p)
		e.json.Write(p)
	case eventLine:
		for _, c := range p {
			if c > ' ' {
				e.addToWord(c)
			}
		}
	default:
	}
}

// scanFieldName decides the kind of the line, if p gets that far, and returns the rest of p.
func (e *sseReader) scanFieldName(p []byte) []byte {
	for i, c := range p {
		switch {
		case e.wordSize == 0 && (c == '\r' || c == '\n' || c >= 0x80): // or a byte order mark
		case e.wordSize == 0 && (c == '{' || c == '[' || e.bareJSON && !e.json.Idle()):
			e.line, e.hasData, e.bareJSON = dataLine, true, true
			return p[i:]
		case c == ':':
			e.beginField(e.takeWord())
			return p[i+1:]
		case c == '\n' || e.wordSize == len(e.word):
			e.line = otherLine
			return nil
		default:
			e.addToWord(c)
		}
	}
	return nil
}

func (e *sseReader) beginField(name []byte) {
	switch string(name) {
	case "data":
		e.line, e.hasData = dataLine, true
	case "error": // its value is the error itself
		e.line, e.hasData, e.isError, e.wrapped = dataLine, true, true, true
		e.json.Reset()
		e.json.Write([]byte(`{"error":`))
	case "event":
		e.line = eventLine
	case "":
		e.line = commentLine
	default:
		e.line = otherLine
	}
}

func (e *sseReader) addToWord(c byte) {
	if e.wordSize < len(e.word) {
		e.word[e.wordSize] = c
		e.wordSize++
	}
}

func (e *sseReader) takeWord() []byte {
	word := e.word[:e.wordSize]
	e.wordSize = 0
	return word
}

func (e *sseReader) matchDone(p []byte) {
	for i := 0; i < len(p) && e.marker >= 0 && e.marker < len(doneMarker); i++ {
		switch {
		case p[i] == doneMarker[e.marker]:
			e.marker++
		case e.marker > 0 || p[i] != ' ':
			e.marker = -1
		}
	}
	if e.marker == len(doneMarker) {
		e.tally.Finish()
	}
}

func (e *sseReader) endLine() {
	word := e.takeWord()
	switch {
	case e.line == lineStart: // a blank line
		e.endEvent()
	case e.line == eventLine:
		e.isError = string(word) == "error"
	case e.line == commentLine && !e.hasData: // a keep-alive is of no use later
		e.release()
	case e.wrapped:
		e.json.Write([]byte("}"))
		e.wrapped = false
	}
	e.line = lineStart
}

func (e *sseReader) endEvent() {
	t := e.tally
	if t.previous.hasUsage && !t.previous.hasChoice && !t.previous.failed && !e.isError {
		e.held = e.held[:0]
	}
	e.release()
	t.failed = t.failed || e.isError
	e.passing, e.marker, e.hasData, e.bareJSON, e.isError, e.wrapped = false, 0, false, false, false, false
	if !e.json.Idle() {
		t.closeDocument(true)
	}
	e.json.Reset() // a broken event spoils no other
	t.previous = summary{}
}

func (e *sseReader) hold(piece []byte) {
	t := e.tally
	if t.doc.hasChoice || t.previous.hasChoice || e.marker == len(doneMarker) || len(e.held)+len(piece) > maxHeld {
		e.passing = true
		e.release()
	}
	if e.passing {
		e.out = append(e.out, piece...)
	} else {
		e.held = append(e.held, piece...)
	}
}

func (e *sseReader) release() {
	e.out, e.held = append(e.out, e.held...), e.held[:0]
}

// end takes the end of the stream for the end of its last event.
func (e *sseReader) end() []byte {
	e.out = e.out[:0]
	e.endEvent()
	return e.out
}
