package request

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/jsonstream"
)

// scanner fills one Request in. Its methods stop at the first error.
type scanner struct {
	*Request
	walker
	other func(model string)

	seen []string // the keys that may appear only once
	// rereading is set inside an object that is read again for its variants. Nothing in there may
	// lead back to the top-level keys, or the work would multiply with the depth.
	rereading bool
}

// maxOthers is far more fallbacks and advisors than any API takes.
const maxOthers = 32

func (s *scanner) alsoNames(model string) {
	if model == "" {
		return
	}
	s.other(model)
	switch {
	case slices.Contains(s.Others, model):
	case len(s.Others) < maxOthers:
		s.Others = append(s.Others, model)
	default:
		s.MoreOthers = true
	}
}

func (s *scanner) scanJSON() *Error {
	if !utf8.Valid(s.body.data) {
		return malformed("the body is not JSON in UTF-8")
	}
	s.json = &jsonLayout{}
	err := decode(s.body.data, func(dec *jsontext.Decoder) error {
		s.walker = walker{dec, s.body.data}
		return s.document()
	})
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return malformed(fmt.Sprintf("the body is not valid JSON at byte %d", syntax.ByteOffset))
	}
	return malformed("the body is not valid JSON")
}

func (s *scanner) document() error {
	if s.dec.PeekKind() != '{' {
		return malformed("the body is not a JSON object")
	}
	var err error
	if s.json.top, err = s.object(s.topLevelMember); err != nil {
		return err
	}
	if _, err := s.dec.ReadToken(); !errors.Is(err, io.EOF) {
		return malformed("the body goes on after its JSON object")
	}
	return nil
}

func (s *scanner) topLevelMember(name []byte) error {
	if s.spec.Source.inBody() {
		for _, field := range [...]string{s.spec.Field, s.spec.AlsoField} {
			if field != "" && bytes.EqualFold(name, []byte(field)) {
				return s.ownModel(name, field)
			}
		}
	}

	key := s.spec.Keys.find(name)
	if key.Once {
		if err := s.once(name, key.Name); err != nil {
			return err
		}
	}
	switch key.Kind {
	case Stream:
		_, err := s.flag(key.Name, &s.Stream)
		return err
	case StreamOptions:
		return s.streamOptions(key.Name)
	}
	if key.Fact == nil {
		return s.member(key)
	}
	if s.dec.PeekKind() == 'n' && s.noteNullCap(name) {
		return s.skip()
	}
	at, err := s.locate(func() error { return s.member(key) })
	if err == nil {
		s.noteCap(name, s.bytes(at))
	}
	return err
}

// ownModel reads the model in the place that the route has for it.
func (s *scanner) ownModel(name []byte, field string) error {
	if err := s.once(name, field); err != nil {
		return err
	}
	model, at, err := s.modelName(field)
	if field == s.spec.Field {
		s.json.model = at
	}
	if s.Model == "" {
		s.Model = model
	} else {
		s.alsoNames(model)
	}
	return err
}

func (s *scanner) streamOptions(key string) (err error) {
	const includeUsage = "include_usage"
	switch s.dec.PeekKind() {
	case '{':
		s.json.options, err = s.object(func(name []byte) error {
			if !bytes.EqualFold(name, []byte(includeUsage)) {
				return s.skip()
			}
			err := s.once(name, includeUsage)
			if err == nil {
				s.json.includeUsage, err = s.flag(includeUsage, &s.json.wantsUsage)
			}
			return err
		})
	case 'n':
		s.json.nullOptions, err = s.value()
	default:
		err = s.wrongType(key, "an object")
	}
	return err
}

// once refuses a key that is repeated, or spelt in another case than want.
func (s *scanner) once(name []byte, want string) error {
	if string(name) != want {
		return malformed(fmt.Sprintf("the key %q is written in another letter case", want))
	}
	if slices.Contains(s.seen, want) {
		return malformed(fmt.Sprintf("the key %q is repeated", want))
	}
	s.seen = append(slices.Grow(s.seen, 4), want)
	return nil
}

// flag reads a boolean, or null, which leaves it as it is. Some upstreams take 1 or "yes" for true.
func (s *scanner) flag(key string, to *bool) (span, error) {
	switch kind := s.dec.PeekKind(); kind {
	case 't', 'f':
		*to = kind == 't'
	case 'n':
	default:
		return span{}, s.wrongType(key, "true or false")
	}
	return s.value()
}

func (s *scanner) modelName(key string) (string, span, error) {
	if s.dec.PeekKind() != '"' {
		return "", span{}, s.wrongType(key, "a string")
	}
	at, err := s.value()
	if err != nil {
		return "", span{}, err
	}
	text, err := jsonstream.Unquote(s.bytes(at))
	switch {
	case err != nil:
		return "", span{}, malformed(fmt.Sprintf("%q is not valid Unicode", key))
	case len(text) > maxModelBytes:
		return "", span{}, malformed(fmt.Sprintf("%q is longer than %d bytes", key, maxModelBytes))
	}
	return string(text), at, nil
}

func (s *scanner) wrongType(key, want string) error {
	if err := s.skip(); err != nil {
		return err
	}
	return malformed(fmt.Sprintf("%q must be %s", key, want))
}
