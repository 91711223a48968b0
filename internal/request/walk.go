package request

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// MaxDepth is how deep a JSON body may nest. It bounds the stack of whoever reads one.
const MaxDepth = 256

var errTooDeep = malformed(fmt.Sprintf("the body is nested more than %d deep", MaxDepth))

// A pooled decoder keeps its stacks. It reads a bytes.Buffer in place.
var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// decode calls walk with a decoder of data. Repeated names and half surrogate
// pairs get through: in a client's text they are for the upstream to deal with.
func decode(data []byte, walk func(*jsontext.Decoder) error) error {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	defer dec.Reset(new(bytes.Buffer)) // let go of data
	dec.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return walk(dec)
}

// walker steps through JSON that is in memory.
type walker struct {
	dec  *jsontext.Decoder
	data []byte
}

// step consumes one token.
func (w *walker) step() error {
	if _, err := w.dec.ReadToken(); err != nil {
		return err
	}
	if w.dec.StackDepth() > MaxDepth {
		return errTooDeep
	}
	return nil
}

// object calls member, which must consume one value, with each unescaped name.
func (w *walker) object(member func(name []byte) error) (objectLayout, error) {
	if err := w.step(); err != nil {
		return objectLayout{}, err
	}
	layout := objectLayout{inside: int(w.dec.InputOffset()), empty: true}
	for w.dec.PeekKind() == '"' {
		layout.empty = false
		at, err := w.value()
		if err != nil {
			return layout, err
		}
		name, _ := jsonstream.Unquote(w.bytes(at)) // half a surrogate pair becomes U+FFFD, and matches no key
		if err := member(name); err != nil {
			return layout, err
		}
	}
	return layout, w.step()
}

// elements calls element, which must consume one value, for each element of an array.
func (w *walker) elements(element func() error) error {
	if err := w.step(); err != nil {
		return err
	}
	for w.dec.PeekKind() != ']' {
		if err := element(); err != nil {
			return err
		}
	}
	return w.step()
}

// skip consumes the next value. It goes by tokens, because the decoder would recurse.
func (w *walker) skip() error {
	depth := w.dec.StackDepth()
	for {
		if err := w.step(); err != nil || w.dec.StackDepth() <= depth {
			return err
		}
	}
}

// value consumes the next value, and returns where it is.
func (w *walker) value() (span, error) { return w.locate(w.skip) }

// locate calls consume, which must consume one value, and returns where that is.
func (w *walker) locate(consume func() error) (span, error) {
	start := int(w.dec.InputOffset())
	if err := consume(); err != nil {
		return span{}, err
	}
	for c := w.data[start]; c <= ' ' || c == ':' || c == ','; c = w.data[start] {
		start++
	}
	return span{start, int(w.dec.InputOffset())}, nil
}

func (w *walker) bytes(at span) []byte { return w.data[at.start:at.end] }
