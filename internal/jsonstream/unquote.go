package jsonstream

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Unquote returns the text of a JSON string, which is a part of quoted unless it
// has escapes. With an error it still returns what it could read, with U+FFFD for
// invalid Unicode.
func Unquote(quoted []byte) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	return jsontext.AppendUnquote(nil, quoted)
}

// Unescape is [Unquote] for the Text of a [Value]. One that was cut inside an escape keeps
// what came before.
func Unescape(text []byte) string {
	if bytes.IndexByte(text, '\\') >= 0 {
		text, _ = Unquote(slices.Concat([]byte{'"'}, text, []byte{'"'}))
	}
	return string(text)
}
