package request

import "github.com/go-json-experiment/json/jsontext"

// Survey is what a closer look at a body tells of the size of its input.
type Survey struct {
	// Bytes is the size of the body, and MediaBytes the part of it that is surely no text: inline
	// pictures, and the files of a form.
	Bytes, MediaBytes int64
	// Pictures counts the attachments that may be pictures, inline or by reference.
	Pictures int64
}

// Survey reads the body again with the spec's SurveyKeys, unless it plainly has none of them.
func (q *Request) Survey() Survey {
	data := q.body.data
	switch {
	case q.form != nil:
		return Survey{Bytes: int64(len(data)), MediaBytes: q.form.fileBytes, Pictures: q.form.files}
	case q.json == nil || !mayHaveKey(data, q.spec.SurveyHints...):
		return Survey{Bytes: int64(len(data))}
	}
	s := scanner{Request: &Request{spec: q.spec}}
	s.Surveyed.Bytes = int64(len(data))
	_ = s.reread(data, func() error { return s.members(q.spec.SurveyKeys) }) // the body is valid
	return s.Surveyed
}

// MayHaveKey returns false only if the body has no JSON key of that name, at any depth. Like a
// [Key.Via], the name must have no k or s.
func (q *Request) MayHaveKey(name string) bool { return q.json != nil && mayHaveKey(q.body.data, name) }

// AddPicture counts a picture. data is its inline bytes if those are surely a picture's, or nil.
func (s *Survey) AddPicture(data jsontext.Value) {
	s.Pictures++
	s.MediaBytes += int64(len(data))
}
