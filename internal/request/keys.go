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
	// Via is a key that lies on the way to everything that matters in a holder. A large holder
	// in which it cannot occur is then skipped whole, which is much faster. It must have no k
	// or s, since those fold to letters beyond ASCII.
	Via string
}

// Variant is the objects whose [Tag] starts with Prefix, in any letter case.
type Variant struct {
	Prefix string
	// Inside are further keys to check in them. A variant among those keys must have no Inside
	// of its own, since each level reads the object once more.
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

// flatKind returns what a form field or a query parameter means. SDKs flatten a nested key into
// a name such as "a[b][0]" or "a.b". Where only a JSON body would let us check the models that
// it selects, it is Indirect.
func (keys Keys) flatKind(name string) Kind {
	kind, inside := Data, keys
	for segment := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '[' || r == ']' || r == '.' }) {
		if strings.Trim(segment, "0123456789") == "" { // an index
			continue
		}
		key := inside.find([]byte(segment))
		kind, inside = key.Kind, key.Inside
		switch {
		case kind == ModelList, kind == Indirect, len(key.Variants) > 0:
			return Indirect
		case kind == Embedded:
			inside = keys
		case kind != Holder:
			return kind
		}
	}
	return kind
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
		if known.Via != key.Via {
			known.Via = ""
		}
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
