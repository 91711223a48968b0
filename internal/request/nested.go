package request

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// This file collects the models that a body names outside its route's own place. It reads
// every spelling and every repeat of a key, so it does not matter which one an upstream takes.

// member consumes the value of key.
func (s *scanner) member(key *Key) error {
	if key.Fact == nil {
		return s.models(key)
	}
	at, err := s.locate(func() error { return s.models(key) })
	if err == nil {
		key.Fact(&s.Facts, s.bytes(at))
	}
	return err
}

// models consumes the value of key, and collects the models in it.
func (s *scanner) models(key *Key) error {
	if key.Via == "" {
		return s.nested(key)
	}
	at, err := s.value()
	if err != nil || !mayHaveKey(s.bytes(at), key.Via) {
		return err
	}
	return s.reread(s.bytes(at), func() error { return s.nested(key) })
}

// mayHaveKey returns false only if valid JSON has no key of one of those names at any depth, in
// any letter case and with any escapes.
func mayHaveKey(value []byte, names ...string) bool {
	const escapeSize = len(`\u0000`)
	longest := 0
	for _, name := range names {
		longest = max(longest, len(name))
	}
	for from := 0; ; {
		colon := bytes.IndexByte(value[from:], ':')
		if colon < 0 {
			return false
		}
		end := from + colon - 1 // of a key, if it is a quote
		from += colon + 1
		for end > 0 && value[end] <= ' ' {
			end--
		}
		if end <= 0 || value[end] != '"' {
			continue
		}
		start := end
		for start > max(end-longest-escapeSize, 0) && value[start-1] != '"' && value[start-1] != '\\' {
			start--
		}
		if start > 0 && value[start-1] == '\\' && value[start] == 'u' { // the key's last escape
			return true
		}
		for _, name := range names {
			if len(name) == end-start && bytes.EqualFold(value[start:end], []byte(name)) {
				return true
			}
		}
	}
}

// reread calls read with the scanner at the start of a value that it has passed already.
func (s *scanner) reread(value []byte, read func() error) error {
	outer := s.walker
	defer func() { s.walker = outer }()
	return decode(value, func(dec *jsontext.Decoder) error {
		s.walker = walker{dec, value}
		return read()
	})
}

func (s *scanner) nested(key *Key) error {
	if key.Kind == Data {
		return s.skip()
	}
	switch next := s.dec.PeekKind(); {
	case next == 'n':
		return s.skip()
	case key.Kind == ModelName:
		_, err := s.namedBy(key)
		return err
	case key.Kind == ModelList && next == '[':
		return s.elements(func() error { return s.listedModel(key) })
	case key.Kind == Holder && next == '[':
		return s.elements(func() error { return s.nested(key) })
	case key.Kind == Holder && next == '{':
		return s.holder(key)
	case key.Kind == Embedded && next == '{':
		_, err := s.object(func(name []byte) error { return s.override(name, s.spec.Keys.find(name)) })
		return err
	case key.Kind == Indirect && next == '[':
		return s.elements(func() error { s.Indirect = true; return s.skip() })
	case key.Kind == ModelList, key.Kind == Indirect: // such as "fallbacks": "default"
		s.Indirect = true
	}
	return s.skip()
}

func (s *scanner) members(keys Keys) error {
	_, err := s.object(func(name []byte) error { return s.member(keys.find(name)) })
	return err
}

// override consumes the value of a top-level key that is given again further in. A fact that must
// not read in two ways cannot be in both places, since an upstream may take either.
func (s *scanner) override(name []byte, key *Key) error {
	if key.Once && key.Fact != nil {
		if err := s.once(name, key.Name); err != nil {
			return err
		}
	}
	return s.member(key)
}

// namedBy reads the name of a model, and reports whether it is not empty.
func (s *scanner) namedBy(key *Key) (bool, error) {
	model, _, err := s.modelName(key.Name)
	s.alsoNames(model)
	return model != "", err
}

// listedModel reads one entry of a list of models: a name, or an object with one.
func (s *scanner) listedModel(list *Key) (err error) {
	named := false
	s.Fallbacks++
	switch next := s.dec.PeekKind(); {
	case next == '"':
		named, err = s.namedBy(list)
	case next == '{' && !s.rereading:
		_, err = s.object(func(name []byte) (err error) {
			key := s.spec.Keys.find(name) // a fallback may override any part of the request
			if key.Kind != ModelName {
				return s.override(name, key)
			}
			named, err = s.namedBy(key)
			return err
		})
	default:
		err = s.skip()
	}
	s.Indirect = s.Indirect || !named
	return err
}

// holder reads one object of a holder. Its tag may come last, so an object of a variant is
// read a second time, with that variant's keys.
func (s *scanner) holder(key *Key) error {
	if len(key.Variants) == 0 {
		return s.members(key.Inside)
	}
	defer func(outer bool) { s.rereading = outer }(s.rereading)
	s.rereading = true

	var tagged uint64 // a bit for each variant
	at, err := s.locate(func() error {
		_, err := s.object(func(name []byte) error {
			inner := key.Inside.find(name)
			if inner.Kind != Tag {
				return s.member(inner)
			}
			at, err := s.value()
			if err == nil {
				tagged |= variantsOf(key.Variants, Text(s.bytes(at)))
				if inner.Fact != nil {
					inner.Fact(&s.Facts, s.bytes(at))
				}
			}
			return err
		})
		return err
	})
	for i := 0; tagged>>i != 0 && err == nil; i++ {
		if tagged>>i&1 == 1 {
			err = s.scanVariant(&key.Variants[i], s.bytes(at))
		}
	}
	return err
}

func variantsOf(variants []Variant, tag []byte) (set uint64) {
	for i := range variants {
		prefix := variants[i].Prefix
		if len(tag) >= len(prefix) && bytes.EqualFold(tag[:len(prefix)], []byte(prefix)) {
			set |= 1 << i
		}
	}
	return set
}

func (s *scanner) scanVariant(variant *Variant, object []byte) error {
	s.Indirect = s.Indirect || variant.Indirect || slices.ContainsFunc(variant.Needs, func(path string) bool { return !surelyHas(object, path) })
	if len(variant.Inside) == 0 {
		return nil
	}
	return s.reread(object, func() error { return s.members(variant.Inside) })
}

// surelyHas reports whether every parser finds a string or a list that is not empty at a dotted
// path of valid JSON.
func surelyHas(value []byte, path string) bool {
	found := Sole(value, path)
	for range Elements(found) {
		return true
	}
	return len(Text(found)) > 0
}

// Sole returns what every parser finds at a dotted path of valid JSON. That is nil unless each
// key is there once, in just that spelling.
func Sole(value jsontext.Value, path string) jsontext.Value {
	if path == "" {
		return value
	}
	if value.Kind() != '{' {
		return nil
	}
	want, rest, _ := strings.Cut(path, ".")
	var found []byte
	spellings := 0
	err := decode(value, func(dec *jsontext.Decoder) error {
		w := walker{dec, value}
		_, err := w.object(func(name []byte) error {
			at, err := w.value()
			if bytes.EqualFold(name, []byte(want)) {
				spellings++
			}
			if string(name) == want {
				found = w.bytes(at)
			}
			return err
		})
		return err
	})
	if err != nil || spellings != 1 {
		return nil
	}
	return Sole(found, rest)
}
