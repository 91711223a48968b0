// Package jsonstream picks values out of JSON that is pushed to it in pieces.
//
// JSON libraries pull from a reader, and hold at least each string whole. A proxy
// is handed an answer piece by piece, and must not keep it. This scanner holds a few
// hundred bytes, whatever the size of the answer, and allocates nothing. It does
// not validate: of malformed JSON it makes what it can.
package jsonstream

import "bytes"

// MaxText is the most bytes of one value that are kept.
const MaxText = 512

// Kind is the type of a value.
type Kind byte

// The kinds.
const (
	String    Kind = iota // its text has no quotes, and is still escaped
	Literal               // a number, true, false or null
	Object                // reported when it ends
	Array                 // likewise
	CutString             // the start of a String that never ended
)

// Value is a value at a path of interest. It is valid during the call that gets it.
type Value struct {
	Kind Kind
	// Text is the first MaxText bytes of a String or Literal.
	Text []byte
	// Size is the length of a whole String in UTF-8, once it is unescaped.
	Size int64
}

// Sink receives what a scanner finds.
type Sink[F any] interface {
	Value(field F, value *Value)
	// EndDocument is called when a document is closed.
	EndDocument()
}

type state byte

const (
	between state = iota
	inString
	inLiteral
)

// Scanner reads a sequence of JSON documents. The elements of an array at the top count as
// documents too, because some APIs stream one.
type Scanner[F any] struct {
	root *Paths[F]
	sink Sink[F]

	open    []frame[F] // the containers that have a path inside them
	skipped int        // how deep we are in containers that have none
	next    *Paths[F]  // the place of the coming value, if it is of interest
	wantKey bool
	inList  bool // the documents are the elements of an array

	state   state
	keep    bool // the string or literal is a key, or has a field
	escaped bool // the last byte was a backslash that starts an escape
	hexLeft int  // the digits still due of a \u escape
	unit    rune // what they have come to so far
	value   Value
}

type frame[F any] struct {
	node   *Paths[F]
	object bool
}

// NewScanner returns a scanner that reports the values at paths to sink.
func NewScanner[F any](paths *Paths[F], sink Sink[F]) *Scanner[F] {
	return &Scanner[F]{root: paths, sink: sink, next: paths, open: make([]frame[F], 0, 8)}
}

// Reset forgets a document that was left unfinished.
func (s *Scanner[F]) Reset() {
	s.open, s.skipped, s.next, s.wantKey = s.open[:0], 0, s.root, false
	s.state, s.escaped, s.hexLeft, s.inList = between, false, 0, false
}

// End reports the string, if any, in the middle of which the input has ended.
func (s *Scanner[F]) End() {
	if s.state == inString && s.keep && !s.wantKey {
		s.report(CutString, s.value.Text, s.value.Size)
	}
	s.Reset()
}

// Idle reports whether every object and array that has begun is closed.
func (s *Scanner[F]) Idle() bool { return len(s.open) == 0 && s.skipped == 0 && !s.inList }

// Write scans the next piece.
func (s *Scanner[F]) Write(p []byte) {
	for len(p) > 0 {
		switch {
		case s.state == inString:
			p = s.scanString(p)
		case s.state == inLiteral:
			p = s.scanLiteral(p)
		case s.skipped > 0:
			p = s.skip(p)
		default:
			p = s.scanStructure(p)
		}
	}
}

func (s *Scanner[F]) scanStructure(p []byte) []byte {
	for i := 0; i < len(p); i++ {
		switch c := p[i]; c {
		case ' ', '\t', '\r', '\n', ':', 0xef, 0xbb, 0xbf: // the last three are a byte order mark
		case ',':
			s.expectItem()
		case '{', '[':
			if c == '[' && s.Idle() {
				s.inList = true
				continue
			}
			if s.next == nil {
				s.skipped = 1
				return p[i+1:]
			}
			s.open = append(s.open, frame[F]{s.next, c == '{'})
			s.expectItem()
		case '}', ']':
			s.closeContainer()
		case '"':
			// Most strings are short, whole and without escapes.
			end := i + 1
			for limit := min(len(p), end+32); end < limit && p[end] != '"' && p[end] != '\\'; {
				end++
			}
			if end == len(p) || p[end] != '"' {
				s.begin(inString, String)
				return p[i+1:]
			}
			s.endString(p[i+1:end], int64(end-i-1))
			i = end
		default:
			s.begin(inLiteral, Literal)
			return p[i:]
		}
	}
	return nil
}

func (s *Scanner[F]) expectItem() {
	if len(s.open) == 0 {
		return
	}
	top := s.open[len(s.open)-1]
	s.wantKey, s.next = top.object, nil
	if !top.object {
		s.next = top.node.elements
	}
}

func (s *Scanner[F]) closeContainer() {
	if len(s.open) == 0 {
		s.inList = false
		return
	}
	top := s.open[len(s.open)-1]
	s.open, s.next, s.wantKey = s.open[:len(s.open)-1], top.node, false
	kind := Array
	if top.object {
		kind = Object
	}
	s.report(kind, nil, 0)
	if len(s.open) == 0 {
		s.sink.EndDocument()
	}
}

func (s *Scanner[F]) wanted() bool { return s.next != nil && s.next.hasField }

// report passes a finished value on, if it has a field.
func (s *Scanner[F]) report(kind Kind, text []byte, size int64) {
	if s.wanted() {
		kept := s.value.Text
		s.value = Value{Kind: kind, Text: text, Size: size}
		s.sink.Value(s.next.field, &s.value)
		s.value.Text = kept
	}
	s.next = nil
	if len(s.open) == 0 {
		s.next = s.root
	}
}

func (s *Scanner[F]) begin(state state, kind Kind) {
	s.state, s.keep = state, s.skipped == 0 && (s.wantKey || s.wanted())
	s.value = Value{Kind: kind, Text: s.value.Text[:0]}
}

func (s *Scanner[F]) collect(p []byte) {
	s.value.Text = append(s.value.Text, p[:min(len(p), MaxText-len(s.value.Text))]...)
}

var structural = [256]bool{'"': true, '{': true, '[': true, '}': true, ']': true}

func (s *Scanner[F]) skip(p []byte) []byte {
	for i, c := range p {
		if !structural[c] {
			continue
		}
		switch c {
		case '"':
			s.begin(inString, String)
			return p[i+1:]
		case '{', '[':
			s.skipped++
		default:
			if s.skipped--; s.skipped == 0 {
				return p[i+1:]
			}
		}
	}
	return nil
}

var endsLiteral = [256]bool{',': true, '}': true, ']': true, ' ': true, '\t': true, '\r': true, '\n': true}

func (s *Scanner[F]) scanLiteral(p []byte) []byte {
	end := 0
	for end < len(p) && !endsLiteral[p[end]] {
		end++
	}
	if s.keep {
		s.collect(p[:end])
	}
	if end < len(p) {
		s.state = between
		s.report(Literal, s.value.Text, 0)
	}
	return p[end:]
}

func (s *Scanner[F]) scanString(p []byte) []byte {
	quote := -1 // the first one at or after i, or len(p)
	for i := 0; i < len(p); {
		if s.escaped || s.hexLeft > 0 && p[i] != '"' {
			s.scanEscape(p[i])
			i++
			continue
		}
		if quote < i {
			quote = i + indexOrEnd(p[i:], '"')
		}
		plain := indexOrEnd(p[i:quote], '\\')
		s.value.Size += int64(plain)
		i += plain
		if i < quote {
			s.escaped = true
			i++
		} else if quote < len(p) {
			if s.keep {
				s.collect(p[:quote])
			}
			s.state, s.hexLeft = between, 0
			if s.skipped == 0 {
				s.endString(s.value.Text, s.value.Size)
			}
			return p[quote+1:]
		}
	}
	if s.keep {
		s.collect(p)
	}
	return nil
}

func (s *Scanner[F]) endString(text []byte, size int64) {
	if s.wantKey {
		s.wantKey, s.next = false, s.open[len(s.open)-1].node.member(text)
		return
	}
	s.report(String, text, size)
}

// scanEscape takes one byte after a backslash, and counts what the escape stands for.
func (s *Scanner[F]) scanEscape(c byte) {
	if s.escaped {
		s.escaped = false
		if c == 'u' {
			s.hexLeft, s.unit = 4, 0
		} else {
			s.value.Size++
		}
		return
	}
	s.unit = s.unit<<4 | rune(c&0xf+c>>6*9)&0xf // the value of a hex digit, in either case
	if s.hexLeft--; s.hexLeft > 0 {
		return
	}
	switch {
	case s.unit < 0x80:
		s.value.Size++
	case s.unit < 0x800, s.unit >= 0xd800 && s.unit < 0xe000: // two halves of a pair make four
		s.value.Size += 2
	default:
		s.value.Size += 3
	}
}

func indexOrEnd(p []byte, c byte) int {
	if i := bytes.IndexByte(p, c); i >= 0 {
		return i
	}
	return len(p)
}
