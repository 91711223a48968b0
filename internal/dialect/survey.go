package dialect

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/request"
)

// The facts of [Dialect.SurveyKeys]. The bytes of a picture say nothing of its tokens, so they are
// left out of a request's worst case. That is safe only in the places where an API has pictures,
// and only for what is labelled as one: anything else may be billed as text.

// pictureURL is the fact of a link, or of a data URL.
func pictureURL(f *request.Facts, value jsontext.Value) {
	switch {
	case bytes.HasPrefix(value, []byte(`"data:image`)):
		f.Surveyed.AddPicture(value)
	case value.Kind() == '"':
		f.Surveyed.AddPicture(nil)
	}
}

// attachment returns the fact of an object with a media type, under one of the given keys, and
// with "data" if it is inline.
func attachment(typeKeys ...string) request.Fact {
	return func(f *request.Facts, value jsontext.Value) {
		var labels []jsontext.Value
		for _, key := range typeKeys {
			if label := request.Sole(value, key); label != nil {
				labels = append(labels, label)
			}
		}
		if len(labels) == 1 && bytes.HasPrefix(labels[0], []byte(`"image`)) {
			f.Surveyed.AddPicture(request.Sole(value, "data"))
		} else {
			f.Surveyed.AddPicture(nil)
		}
	}
}

// picture is the fact of a value that can only be a picture, and pictureList of a list of those.
func picture(f *request.Facts, value jsontext.Value) { f.Surveyed.AddPicture(value) }

func pictureList(f *request.Facts, value jsontext.Value) {
	for range request.Elements(value) {
		f.Surveyed.AddPicture(value)
		value = nil // its bytes count once
	}
}

// MayCacheLong reports whether a request may ask for input to be cached for longer than the default.
// One mark does that for all that comes before it, and APIs take marks in too many places to list.
func MayCacheLong(q *request.Request) bool { return q.MayHaveKey("ttl") }
