package request

import (
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/route"
)

// BytesPerToken is the rule of thumb behind every estimate.
const BytesPerToken = 4

// mediaKeys hold an image, a sound or a file, as base64 or as a URL.
var mediaKeys = []string{
	"url", "uri", "image_url", "file_url", "data", "file_data", "bytes", "images", "image", "audio",
	"result", "encrypted_content", "signature",
}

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
		media := false // the latest key is one of mediaKeys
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
			text, _ := unquote(quoted)
			counts := !media || isProse(text)
			if container == '{' && position%2 == 0 {
				counts = len(text) > maxKeyBytes
				// ACP has one key for text and files alike.
				media = slices.Contains(mediaKeys, string(text)) || q.Format == route.ACP && string(text) == "content"
			}
			if counts {
				total += int64(len(text))
			}
		}
	})
	return total
}
