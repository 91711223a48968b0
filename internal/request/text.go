package request

import (
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// BytesPerToken is the rule of thumb behind every estimate.
const BytesPerToken = 4

// maxKeyBytes is the length up to which a key is structure, and not text.
const maxKeyBytes = 32

// isProse reports whether text can be neither base64 nor a URL.
func isProse(text []byte) bool {
	return slices.ContainsFunc(text, func(c byte) bool { return c == ' ' || c == '\t' || c >= utf8.RuneSelf })
}

// TextBytes measures the text in the body, without its images and files. It
// scans the body again, because only an estimate needs it.
func (q *Request) TextBytes() int64 {
	if q.form != nil {
		return q.form.textBytes
	}
	var total int64
	_ = decode(q.body.data, func(dec *jsontext.Decoder) error { // it ends at io.EOF
		media := false // the latest key is one of the spec's MediaKeys
		for {
			container, position := dec.StackIndex(dec.StackDepth())
			kind := dec.PeekKind()
			if kind != '"' {
				if kind == '0' && container == '[' {
					total += BytesPerToken // a prompt given as token ids
				}
				if _, err := dec.ReadToken(); err != nil {
					return err
				}
				continue
			}

			quoted, err := dec.ReadValue()
			if err != nil {
				return err
			}
			text := Text(quoted)
			counts := !media || isProse(text)
			if container == '{' && position%2 == 0 {
				counts = len(text) > maxKeyBytes
				media = slices.ContainsFunc(q.spec.MediaKeys, func(key string) bool { return key == string(text) })
			}
			if counts {
				total += int64(len(text))
			}
		}
	})
	return total
}
