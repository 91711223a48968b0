// Package request reads a client's request as any upstream might, to learn every model that
// it names and what it asks of them. It knows no API: a [Spec] says where to look.
//
// The bytes go on to a parser that we do not know, so whatever two parsers could read
// differently is refused.
package request

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Error is the reason why a request cannot be read. Its message quotes nothing
// that the client wrote.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

func malformed(cause string) *Error {
	return &Error{Status: http.StatusBadRequest, Message: "invalid request: " + cause}
}

// Source is where a request names its model.
type Source int

// The sources. Package authorizer documents them.
const (
	InJSON Source = iota + 1
	InForm
	InPath
	InQuery
	NoModel
	Anonymous
)

// HasBody reports whether the body of such a request is read and checked.
func (s Source) HasBody() bool { return s != NoModel && s != Anonymous }

func (s Source) inBody() bool { return s == InJSON || s == InForm }

// Spec says how the requests of one route are read.
type Spec struct {
	Source Source
	// Field is the key, form field or query parameter with the model, and AlsoField a second
	// key for it.
	Field, AlsoField string
	// Keys are the top-level keys that matter. They apply to form fields too.
	Keys Keys
	// ModelHeaders name a model.
	ModelHeaders []string
	// MediaKeys hold an image, a sound or a file, as base64 or as a URL.
	MediaKeys []string
	// SurveyKeys are those of [Request.Survey]. SurveyHints are the names of which one is on the
	// way to each of their facts.
	SurveyKeys  Keys
	SurveyHints []string
	// Caps are the places of the cap on the output.
	Caps []Cap
	// StreamByDefault is what an absent "stream" means.
	StreamByDefault bool
}

// maxModelBytes is far more than the name of any model.
const maxModelBytes = 4096

// Request is what one HTTP request asks for.
type Request struct {
	// Model is named in the route's own place for it, and may be empty.
	Model string
	// Others are the models that are named elsewhere, each once. MoreOthers means that there are
	// too many to list.
	Others     []string
	MoreOthers bool
	Stream     bool
	Facts

	spec *Spec
	body body
	json *jsonLayout // nil unless the body is JSON
	form *formLayout // nil unless the body is a multipart form
}

// Scan fills q in from r, whose body is data. pathModel is the model that its path names. It calls other
// for every model that is named outside the route's own place, however many there are.
func (q *Request) Scan(r *http.Request, data []byte, spec *Spec, pathModel string, other func(model string)) *Error {
	*q = Request{spec: spec, Stream: spec.StreamByDefault, body: body{data: data}}
	s := scanner{Request: q, other: other}
	if spec.Source == InPath {
		q.Model = pathModel
	} else {
		s.alsoNames(pathModel)
	}
	for _, name := range spec.ModelHeaders {
		for _, model := range r.Header[name] {
			s.alsoNames(model)
		}
	}
	if err := s.scanQuery(r.URL.RawQuery); err != nil || !spec.Source.HasBody() {
		return err
	}

	var err *Error
	switch contentType := r.Header.Get("Content-Type"); {
	case len(r.Header["Content-Type"]) > 1:
		err = malformed("the Content-Type header is repeated")
	case spec.Source != InJSON && hasPrefixFold(contentType, "multipart/"):
		err = s.scanForm(contentType)
	case len(data) > 0 || spec.Source.inBody():
		err = s.scanJSON()
	}
	return err
}

func (s *scanner) scanQuery(raw string) *Error {
	if raw == "" {
		return nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return malformed("the query string cannot be parsed")
	}
	if s.spec.Source == InQuery {
		s.Model = query.Get(s.spec.Field)
	}
	for name, values := range query {
		if !strings.EqualFold(name, "model") && !strings.EqualFold(name, s.spec.Field) {
			s.scanFlat(name, values...)
			continue
		}
		for _, model := range values {
			if model == "" { // it would hide the body's, and select the upstream's default
				return malformed(fmt.Sprintf("the query parameter %q is empty", s.spec.Field))
			}
			s.alsoNames(model)
		}
	}
	return nil
}

// scanFlat checks a query parameter or a form field that is not the model's own.
func (s *scanner) scanFlat(name string, values ...string) {
	kind := s.spec.Keys.flatKind(name)
	for _, value := range values {
		switch kind {
		case ModelName:
			s.alsoNames(value)
		case Holder, Embedded: // an upstream may read the value as JSON
			s.Indirect = s.Indirect || strings.ContainsAny(value, "{[") || len(value) > maxModelBytes
		case Indirect:
			s.Indirect = true
		default:
		}
	}
}

// SetModel writes model into a request that names none in its route's place for one. out is
// the copy of the HTTP request that will be passed on.
func (q *Request) SetModel(out *http.Request, model string) {
	q.Model = model
	switch field := q.spec.Field; {
	case q.spec.Source == InQuery:
		SetQuery(out, strings.TrimPrefix(out.URL.RawQuery+"&"+url.Values{field: {model}}.Encode(), "&"))
	case q.json != nil:
		q.body.edit(q.json.setModel(field, model))
	case q.form != nil:
		q.body.edit(q.form.setModel(field, model))
	}
}

// LacksUsageOption reports whether a JSON request streams without stream_options.include_usage.
func (q *Request) LacksUsageOption() bool { return q.Stream && q.json != nil && !q.json.wantsUsage }

// AskForUsage sets that option in a request that lacks it.
func (q *Request) AskForUsage() { q.body.edit(q.json.setIncludeUsage()) }

// SetQuery replaces the query of out without touching the URL that it shares
// with the request it was copied from.
func SetQuery(out *http.Request, rawQuery string) {
	u := *out.URL
	u.RawQuery = rawQuery
	out.URL, out.RequestURI, out.Form = &u, u.RequestURI(), nil
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}
