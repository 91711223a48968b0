package request

import (
	"bytes"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A pooled decoder keeps its stacks. It reads a bytes.Buffer in place.
var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// decode calls walk with a decoder of data. Repeated names and half surrogate
// pairs get through: in a client's text they are for the upstream to judge.
func decode(data []byte, walk func(*jsontext.Decoder) error) error {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	defer dec.Reset(new(bytes.Buffer)) // let go of data
	dec.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return walk(dec)
}

// object calls member, which must consume one value, with each unescaped name.
func (s *scanner) object(member func(name []byte) error) (objectLayout, error) {
	if _, err := s.dec.ReadToken(); err != nil {
		return objectLayout{}, err
	}
	layout := objectLayout{inside: int(s.dec.InputOffset()), empty: true}
	for s.dec.PeekKind() == '"' {
		layout.empty = false
		quoted, _, err := s.value()
		if err != nil {
			return layout, err
		}
		name, _ := unquote(quoted) // half a surrogate pair becomes U+FFFD, and matches no key
		if err := member(name); err != nil {
			return layout, err
		}
	}
	_, err := s.dec.ReadToken()
	return layout, err
}

// elements calls element, which must consume one value, for each element of an
// array. Any other value is skipped.
func (s *scanner) elements(element func() error) error {
	if s.dec.PeekKind() != '[' {
		return s.skip()
	}
	if _, err := s.dec.ReadToken(); err != nil {
		return err
	}
	for s.dec.PeekKind() != ']' {
		if err := element(); err != nil {
			return err
		}
	}
	_, err := s.dec.ReadToken()
	return err
}

// value consumes the next value and returns it as a part of the body.
func (s *scanner) value() ([]byte, span, error) {
	raw, err := s.dec.ReadValue()
	end := int(s.dec.InputOffset())
	at := span{end - len(raw), end}
	return s.body.data[at.start:at.end], at, err
}

func (s *scanner) skip() error {
	_, err := s.dec.ReadValue() // faster than SkipValue, on a body that is in memory
	return err
}

func unquote(quoted []byte) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	return jsontext.AppendUnquote(nil, quoted)
}
