// Package pattern matches model names against patterns in which * stands for any
// text, slashes included. No other character is special.
package pattern

import (
	"strings"
	"unicode"
)

// Any is the pattern for every model.
const Any = "*"

// Is reports whether text is a pattern, and not a plain name.
func Is(text string) bool { return strings.IndexByte(text, '*') >= 0 }

// Match reports whether name is the plain name nameOrPattern, or matches it as a
// pattern. No pattern matches a name that is not [Matchable].
//
// Match does not allocate, and its time is linear in the length of name.
func Match(nameOrPattern, name string) bool {
	prefix, tail, isPattern := strings.Cut(nameOrPattern, "*")
	if !isPattern {
		return nameOrPattern == name
	}
	rest, ok := strings.CutPrefix(name, prefix)
	return ok && matchAfterStar(tail, rest) && Matchable(name)
}

// matchAfterStar matches text against the pattern "*" + tail. Taking the leftmost
// occurrence of each literal leaves the most text for the later ones, so it never
// has to backtrack.
func matchAfterStar(tail, text string) bool {
	last := strings.LastIndexByte(tail, '*')
	text, ok := strings.CutSuffix(text, tail[last+1:])
	if !ok {
		return false
	}
	for literals := tail[:last+1]; literals != ""; {
		end := strings.IndexByte(literals, '*')
		at := strings.Index(text, literals[:end])
		if at < 0 {
			return false
		}
		literals, text = literals[end+1:], text[at+end:]
	}
	return true
}

// Matchable reports whether patterns apply to name. They do not if it has a dot
// segment, a comma, "?", "#" or a control character: an upstream that splits the
// name, or puts it into a URL, would reach a model that the pattern does not cover.
func Matchable(name string) bool {
	for _, r := range name {
		if r == ',' || r == '?' || r == '#' || unicode.IsControl(r) {
			return false
		}
	}
	return !hasDotSegment(name)
}

// hasDotSegment looks for "." or ".." between slashes. As some URL parsers do, it
// takes a backslash for a slash, and decodes percent escapes first.
func hasDotSegment(name string) bool {
	dots, length := 0, 0 // of the current segment
	onlyDots := func() bool { return dots == length && (dots == 1 || dots == 2) }
	for name != "" {
		var c byte
		c, name = cutUnescaped(name)
		switch c {
		case '/', '\\':
			if onlyDots() {
				return true
			}
			dots, length = 0, 0
		case '.':
			dots, length = dots+1, length+1
		default:
			length++
		}
	}
	return onlyDots()
}

// cutUnescaped returns the first byte of text, with an escaped dot, slash or
// backslash decoded, and the text after it.
func cutUnescaped(text string) (c byte, rest string) {
	if text[0] == '%' && len(text) >= 3 {
		switch text[1:3] {
		case "2e", "2E":
			return '.', text[3:]
		case "2f", "2F", "5c", "5C":
			return '/', text[3:]
		}
	}
	return text[0], text[1:]
}
