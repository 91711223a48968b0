package answer

import (
	"bytes"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// maxHeld is far more than a chunk with only usage in it can be.
const maxHeld = 64 << 10

const (
	dataField  = "data:"
	doneMarker = "[DONE]"
)

type lineState int

const (
	lineStart lineState = iota // the line may yet be a data line, or blank
	inData
	inOther
)

// eventReader passes the data of server-sent events to a JSON scanner.
type eventReader struct {
	tally *tally
	json  *jsonstream.Scanner[field]

	line    lineState
	matched int  // the bytes of dataField that the line has begun with
	comment bool // the line is one
	marker  int  // the bytes of doneMarker that the event's data has begun with, or -1
	hasData bool

	// An event is held back until it is clear that it has more than usage in it.
	withhold  bool
	passing   bool
	held, out []byte
}

// scan returns the bytes to pass on.
func (e *eventReader) scan(p []byte) []byte {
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
func (e *eventReader) scanLine(p []byte) {
	for ; e.line == lineStart && len(p) > 0; p = p[1:] {
		switch c := p[0]; {
		case c == dataField[e.matched]:
			if e.matched++; e.matched == len(dataField) {
				e.line, e.hasData = inData, true
			}
		case e.matched == 0 && (c == '\r' || c == '\n' || c >= 0x80): // or a byte order mark
		default:
			e.line, e.comment = inOther, e.matched == 0 && c == ':'
		}
	}
	if e.line != inData {
		return
	}

	for i := 0; i < len(p) && e.marker >= 0 && e.marker < len(doneMarker); i++ {
		switch {
		case p[i] == doneMarker[e.marker]:
			e.marker++
		case e.marker > 0 || p[i] != ' ':
			e.marker = -1
		}
	}
	if e.marker == len(doneMarker) {
		e.tally.finished = true
	}
	e.json.Write(p)
}

func (e *eventReader) endLine() {
	switch {
	case e.line == lineStart: // a blank line
		e.endEvent()
	case e.comment && !e.hasData: // a keep-alive is of no use later
		e.release()
	}
	e.line, e.matched, e.comment = lineStart, 0, false
}

func (e *eventReader) endEvent() {
	if doc := &e.tally.previous; doc.hasUsage && !doc.hasChoice && !doc.failed {
		e.held = e.held[:0]
	}
	e.release()
	e.passing, e.marker, e.hasData = false, 0, false
	e.json.Reset() // a broken event spoils no other
	e.tally.forgetDocument()
	e.tally.previous = document{}
}

func (e *eventReader) hold(piece []byte) {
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

func (e *eventReader) release() {
	e.out, e.held = append(e.out, e.held...), e.held[:0]
}

// end takes the end of the stream for the end of its last event.
func (e *eventReader) end() []byte {
	e.out = e.out[:0]
	e.endEvent()
	return e.out
}
