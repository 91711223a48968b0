package request

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// This file decides whether a request's cap on its output can be relied on. Any spelling can
// raise the cap, but only the API's own can set one: an upstream ignores the others.

// Cap is a place where an API has its cap on the tokens of one answer.
type Cap struct {
	// Key is a top-level key, with the fact [MaxOutput]. If Inside is set, the cap is under one
	// of those names in that key's object, and the key's fact is [CapHolder].
	Key    string
	Inside []string
	// Family, if set, is in the names of the models that have their cap here.
	Family string
	// Weak means that some of the servers that speak the API ignore it.
	Weak bool
}

// Firmness says how far a request's [Facts.MaxOutput] can be relied on.
type Firmness int

// The degrees.
const (
	Uncapped Firmness = iota
	WeakCap
	FirmCap
)

// capSighting is what the scan has seen of caps.
type capSighting struct {
	place   *Cap // the firmest that was found, spelt exactly
	value   jsontext.Value
	holders int  // objects in which a cap may be, of which an upstream takes any one
	void    bool // some cap is null, not positive or not a number, and so may mean none
	// These have a bit for each of the spec's Caps that was found with a value, or with null.
	given, null uint64
}

// MaxOutput is the fact of every spelling of a cap.
func MaxOutput(f *Facts, value jsontext.Value) {
	n := count(value)
	f.MaxOutput = max(f.MaxOutput, n)
	f.cap.void = f.cap.void || n == 0 || value.Kind() != '0' || slices.ContainsFunc(value, func(c byte) bool { return c < '0' || c > '9' })
}

// CapHolder is the fact of an object in which a cap may be.
func CapHolder(f *Facts, _ jsontext.Value) { f.cap.holders++ }

// noteCap is called with the top-level members that have a fact.
func (s *scanner) noteCap(name []byte, value jsontext.Value) {
	for i := range s.spec.Caps {
		place := &s.spec.Caps[i]
		if place.Key == string(name) && strings.Contains(s.Model, place.Family) && (s.cap.place == nil || !place.Weak) {
			s.cap.place, s.cap.value = place, value
		}
		if place.Key == string(name) {
			s.cap.given |= 1 << i
		}
	}
}

// noteNullCap is called with the top-level members that are null, and reports whether that one is
// a cap of the API. Clients send null for the spelling that they do not use, so it voids no other.
func (s *scanner) noteNullCap(name []byte) bool {
	i := slices.IndexFunc(s.spec.Caps, func(place Cap) bool { return place.Key == string(name) && place.Inside == nil })
	if i >= 0 {
		s.cap.null |= 1 << i
	}
	return i >= 0
}

// Cap says how firm the request's cap is.
func (f *Facts) Cap() Firmness {
	c := &f.cap
	isInside := func(name string) bool { return Sole(c.value, name) != nil }
	switch {
	case c.place == nil, c.void, c.given&c.null != 0, c.holders > 1, c.place.Inside != nil && !slices.ContainsFunc(c.place.Inside, isInside):
		return Uncapped
	case c.place.Weak:
		return WeakCap
	default:
		return FirmCap
	}
}
