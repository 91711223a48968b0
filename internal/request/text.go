package request

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// BytesPerToken is the rule of thumb behind every estimate.
const BytesPerToken = 4

// mediaKeys hold an image, a sound or a file, as base64 or as a URL.
var mediaKeys = []string{"url", "image_url", "file_url", "data", "file_data", "images", "image", "audio", "result", "encrypted_content", "signature"}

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
			switch {
			case container == '{' && position%2 == 0:
				media = slices.Contains(mediaKeys, string(text))
			case !media || bytes.IndexByte(text, ' ') >= 0: // prose counts under any key
				total += int64(len(text))
			}
		}
	})
	return total
}
