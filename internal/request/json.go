package request

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/route"
)

// scanner walks one JSON body. Its methods stop at the first error.
type scanner struct {
	*Request
	dec  *jsontext.Decoder
	seen []string // the keys that may appear only once
}

func (q *Request) scanJSON() *Error {
	if !utf8.Valid(q.body.data) {
		return malformed("the body is not JSON in UTF-8")
	}
	q.json = &jsonLayout{}
	err := decode(q.body.data, func(dec *jsontext.Decoder) error {
		s := scanner{Request: q, dec: dec, seen: make([]string, 0, 4)}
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

// notInBackground includes the backgrounds that an image can have.
var notInBackground = []string{"false", "null", `"transparent"`, `"opaque"`, `"auto"`}

func (s *scanner) topLevelMember(name []byte) error {
	if s.Entry.Model != route.InPath && s.Entry.Model != route.InQuery {
		for _, field := range [...]string{s.Field, s.AlsoField} {
			if field != "" && bytes.EqualFold(name, []byte(field)) {
				return s.ownModel(name, field)
			}
		}
	}

	switch key := topLevelKeys.find(name); key.kind {
	case modelName:
		if err := s.once(name, key.name); err != nil {
			return err
		}
		return s.nested(key)
	case stream:
		_, err := s.flag(name, key.name, &s.Stream)
		return err
	case streamOptions:
		return s.streamOptions(name, key.name)
	case background:
		value, _, err := s.value()
		s.Background = s.Background || !slices.Contains(notInBackground, string(value))
		return err
	case documents:
		return s.elements(func() error { s.DocumentCount++; return s.skip() })
	default:
		return s.nested(key)
	}
}

// ownModel reads the model in the place that the route has for it.
func (s *scanner) ownModel(name []byte, field string) error {
	if err := s.once(name, field); err != nil {
		return err
	}
	model, at, err := s.text(field)
	if field == s.Field {
		s.json.model = at
	}
	if s.Model == "" {
		s.Model = model
	} else {
		s.alsoNames(model)
	}
	return err
}

func (s *scanner) streamOptions(name []byte, want string) error {
	if err := s.once(name, want); err != nil {
		return err
	}
	var err error
	switch s.dec.PeekKind() {
	case '{':
		s.json.options, err = s.object(func(name []byte) (err error) {
			key := streamOptionKeys.find(name)
			if key.kind != includeUsage {
				return s.skip()
			}
			s.json.includeUsage, err = s.flag(name, key.name, &s.json.wantsUsage)
			return err
		})
	case 'n':
		_, s.json.nullOptions, err = s.value()
	default:
		err = s.wrongType(want, "an object")
	}
	return err
}

// nested collects the models inside the value of key. It reads every spelling
// and every repeat of a key, so it does not matter which one an upstream takes.
func (s *scanner) nested(key watchedKey) error {
	next := s.dec.PeekKind()
	switch {
	case next == 'n':
		return s.skip()
	case key.kind == modelName:
		model, _, err := s.text(key.name)
		s.alsoNames(model)
		return err
	case key.kind == modelList && next == '[':
		return s.elements(s.listedModel)
	case key.kind == holder && next == '[':
		return s.elements(func() error { return s.nested(key) })
	case key.kind == holder && next == '{':
		_, err := s.object(func(name []byte) error { return s.nested(key.inside.find(name)) })
		return err
	case key.kind == modelList, key.kind == indirect: // such as "fallbacks": "default"
		s.Indirect = true
	}
	return s.skip()
}

// listedModel reads one entry of a list of models: a name, or an object with one.
func (s *scanner) listedModel() error {
	named := false
	readName := func() error {
		model, _, err := s.text("model")
		s.alsoNames(model)
		named = model != ""
		return err
	}
	var err error
	switch s.dec.PeekKind() {
	case '"':
		err = readName()
	case '{':
		_, err = s.object(func(name []byte) error {
			key := topLevelKeys.find(name) // a fallback may override any part of the request
			if key.kind == modelName {
				return readName()
			}
			return s.nested(key)
		})
	default:
		err = s.skip()
	}
	s.Indirect = s.Indirect || !named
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
	s.seen = append(s.seen, want)
	return nil
}

// flag reads a boolean or null. Some upstreams take 1 or "yes" for true.
func (s *scanner) flag(name []byte, want string, to *bool) (span, error) {
	if err := s.once(name, want); err != nil {
		return span{}, err
	}
	kind := s.dec.PeekKind()
	if kind != 't' && kind != 'f' && kind != 'n' {
		return span{}, s.wrongType(want, "true or false")
	}
	*to = kind == 't'
	_, at, err := s.value()
	return at, err
}

func (s *scanner) text(key string) (string, span, error) {
	if s.dec.PeekKind() != '"' {
		return "", span{}, s.wrongType(key, "a string")
	}
	quoted, at, err := s.value()
	if err != nil {
		return "", span{}, err
	}
	text, err := unquote(quoted)
	if err != nil {
		return "", span{}, malformed(fmt.Sprintf("%q is not valid Unicode", key))
	}
	return string(text), at, nil
}

func (s *scanner) wrongType(key, want string) error {
	if err := s.skip(); err != nil {
		return err
	}
	return malformed(fmt.Sprintf("%q must be %s", key, want))
}
