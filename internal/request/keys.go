package request

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// Kind is what the value of a JSON key means.
type Kind int

// The kinds.
const (
	Data          Kind = iota // nothing, unless the key has a Fact
	ModelName                 // a string that names a model
	ModelList                 // a list of model names, or of objects with one
	Holder                    // an object, or a list of them, with keys of its own to check
	Embedded                  // an object with the keys of a whole request
	Indirect                  // picks models without naming them, unless it is null or an empty list
	Stream                    // turns streaming on
	StreamOptions             // holds include_usage
	Tag                       // a string that says which of a holder's Variants an object is
)

// Key is a JSON key that matters. Any other is data, even if it is called "model": tool
// schemas and metadata use that word freely.
type Key struct {
	Name string
	Kind Kind
	Fact Fact
	// Once refuses a top-level key that is repeated, or spelt in another letter case.
	Once bool

	// Inside and Variants belong to a Holder.
	Inside   Keys
	Variants []Variant
}

// Variant is the objects whose [Tag] starts with Prefix, in any letter case.
type Variant struct {
	Prefix string
	// Inside are further keys to check in them. Variants in there can have no keys.
	Inside Keys
	// Needs are dotted paths. Unless each names a model, the upstream chooses one.
	Needs []string
	// Indirect means that they always leave a model to the upstream.
	Indirect bool
}

// Keys is a set of keys.
type Keys []Key

var noKey Key

// find looks an unescaped key up as encoding/json would, whatever its case.
func (keys Keys) find(name []byte) *Key {
	length := utf8.RuneCount(name)
	for i := range keys {
		if key := &keys[i]; len(key.Name) == length && bytes.EqualFold(name, []byte(key.Name)) {
			return key
		}
	}
	return &noKey
}

// picksModels reports whether a query parameter or form field can select models
// in ways that only a JSON body lets us check.
func (keys Keys) picksModels(name string) bool {
	base, _, subscripted := strings.Cut(name, "[")
	kind := keys.find([]byte(base)).Kind
	return kind == ModelList || kind == Indirect || kind == ModelName && subscripted
}

// Merge returns the keys of all sets. Keys of one name become one, with what each has.
func Merge(sets ...Keys) Keys {
	var merged Keys
	for _, key := range slices.Concat(sets...) {
		known := merged.find([]byte(key.Name))
		if known == &noKey {
			merged = append(merged, key)
			continue
		}
		if key.Kind != Data {
			known.Kind = key.Kind
		}
		if key.Fact != nil {
			known.Fact = key.Fact
		}
		known.Once = known.Once || key.Once
		known.Inside = Merge(known.Inside, key.Inside)
		for _, variant := range key.Variants {
			if !slices.ContainsFunc(known.Variants, func(v Variant) bool { return v.Prefix == variant.Prefix }) {
				known.Variants = append(slices.Clip(known.Variants), variant)
			}
		}
	}
	return merged
}

// At returns the holders along a dotted path, with keys inside the last.
func At(path string, inside ...Key) Key {
	name, rest, deeper := strings.Cut(path, ".")
	if deeper {
		inside = Keys{At(rest, inside...)}
	}
	return Key{Name: name, Kind: Holder, Inside: inside}
}
