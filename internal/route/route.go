// Package route matches the method and path of a request against patterns.
package route

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Pattern is a path in which a segment {name} matches any one segment, {name}suffix one that
// ends in suffix, and a last segment {name...} all that remain.
type Pattern struct {
	text     string
	segments []segment // nil if there is no wildcard
	tail     string    // what every match ends with
}

type segment struct {
	wildcard string // its name, or ""
	literal  string // the whole segment, or what follows the wildcard
	rest     bool
}

// Parse checks a pattern.
func Parse(text string) (Pattern, error) {
	if !strings.HasPrefix(text, "/") || path.Clean(text) != text {
		return Pattern{}, errors.New("is not a clean, absolute path")
	}
	p := Pattern{text: text, tail: text[strings.LastIndexByte(text, '}')+1:]}
	if !strings.ContainsAny(text, "{}") {
		return p, nil
	}
	parts := strings.Split(text, "/")
	for i, part := range parts {
		s := segment{literal: part}
		if name, suffix, closed := strings.Cut(part, "}"); closed && len(name) > 1 && name[0] == '{' {
			s.wildcard, s.rest = strings.CutSuffix(name[1:], "...")
			s.literal = suffix
		}
		if strings.ContainsAny(s.wildcard+s.literal, "{}") || s.rest && (i != len(parts)-1 || s.literal != "" || s.wildcard == "") {
			return Pattern{}, errors.New("has a wildcard that is none of {segment}, {segment}suffix and a final {rest...}")
		}
		p.segments = append(p.segments, s)
	}
	return p, nil
}

// MustParse is Parse for a pattern that is known to be right.
func MustParse(text string) Pattern {
	p, err := Parse(text)
	if err != nil {
		panic(fmt.Sprintf("route: %q %v", text, err))
	}
	return p
}

// Has reports whether the pattern has a wildcard of that name.
func (p Pattern) Has(wildcard string) bool {
	return slices.ContainsFunc(p.segments, func(s segment) bool { return s.wildcard == wildcard })
}

// End returns the literal text after the last slash or wildcard.
func (p Pattern) End() string { return p.tail[strings.LastIndexByte(p.tail, '/')+1:] }

// Wildcard is the value of a wildcard, unescaped.
type Wildcard struct{ Name, Value string }

// match takes the segments of a path as they were sent.
func (p Pattern) match(escaped []string) (values []Wildcard, ok bool) {
	if last := len(p.segments) - 1; p.segments[last].rest && len(escaped) > last {
		escaped = append(escaped[:last:last], strings.Join(escaped[last:], "/"))
	}
	if len(escaped) != len(p.segments) {
		return nil, false
	}
	for i, s := range p.segments {
		value, ok := strings.CutSuffix(escaped[i], s.literal)
		if !ok || (value == "") != (s.wildcard == "") {
			return nil, false
		}
		if s.wildcard != "" {
			value, _ = url.PathUnescape(value) // EscapedPath is always well formed
			values = append(values, Wildcard{s.wildcard, value})
		}
	}
	return values, true
}

// Table finds the value of type T that belongs to a request. The zero value is empty.
type Table[T any] struct {
	exact map[key]T
	wild  []entry[T] // in order of precedence
}

type key struct{ method, path string }

type entry[T any] struct {
	method  string
	pattern Pattern
	value   T
}

// Add adds a route, which goes before the earlier ones. A pattern without wildcards goes
// before any with them.
func (t *Table[T]) Add(method string, pattern Pattern, value T) {
	if pattern.segments != nil {
		t.wild = slices.Insert(t.wild, 0, entry[T]{method, pattern, value})
		return
	}
	if t.exact == nil {
		t.exact = map[key]T{}
	}
	t.exact[key{method, pattern.text}] = value
}

// Match is the route of one request.
type Match[T any] struct {
	Value     T
	Wildcards []Wildcard
	// Unclean means that the path is not the route's as written, but an upstream
	// might take it so: it has dot segments, stray slashes or needless escapes.
	Unclean bool
}

// Match finds the route of a request.
func (t *Table[T]) Match(method string, u *url.URL) (Match[T], bool) {
	clean := path.Clean(u.Path)
	if value, ok := t.exact[key{method, clean}]; ok {
		return Match[T]{Value: value, Unclean: clean != u.Path || u.RawPath != ""}, true
	}
	escaped := path.Clean(u.EscapedPath())
	segments := strings.Split(escaped, "/")
	for i := range t.wild {
		e := &t.wild[i]
		if e.method != method || !strings.HasSuffix(escaped, e.pattern.tail) {
			continue
		}
		if values, ok := e.pattern.match(segments); ok {
			// Some servers read a backslash as a slash, or cut a segment at ";".
			return Match[T]{e.value, values, clean != u.Path || strings.ContainsAny(clean, `\;`)}, true
		}
	}
	return Match[T]{}, false
}
