// Package request reads a client's request as any upstream might, to learn every
// model that it names and whether it streams.
//
// The bytes go on to a parser that we do not know, so whatever two parsers could
// read differently is refused. The authorizer and the meter share one [Request],
// so that a body is read and scanned once.
package request

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/route"
)

// DefaultMaxBodyBytes is the body limit of a middleware that is given none.
const DefaultMaxBodyBytes = 64 << 20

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

// Request is what one HTTP request asks for.
type Request struct {
	route.Match

	// Model is named in the route's own place for it, and may be empty.
	Model string
	// Others are the models named anywhere else, up to two: no token has two.
	Others []string
	// Indirect means that the request picks further models without naming them.
	Indirect bool
	// Stream and Background are the body's flags of those names.
	Stream, Background bool
	// DocumentCount is the length of the body's list of documents.
	DocumentCount int64

	body body
	json *jsonLayout // nil unless the body is JSON
	form *formLayout // nil unless the body is a multipart form
}

// modelHeaders choose the model at some upstreams.
var modelHeaders = []string{"X-Litellm-Model", "Azureml-Model-Deployment"}

// Read consumes the body of r, if its route has one. It changes nothing else.
func Read(r *http.Request, m route.Match, maxBodyBytes int64) (*Request, *Error) {
	q := &Request{Match: m}
	if m.Model == route.InPath {
		q.Model = m.PathModel
	} else {
		q.alsoNames(m.PathModel)
	}
	for _, name := range modelHeaders {
		for _, model := range r.Header[name] {
			q.alsoNames(model)
		}
	}
	if err := q.scanQuery(r.URL.RawQuery); err != nil {
		return nil, err
	}
	if !m.HasBody() {
		return q, nil
	}

	var err *Error
	if q.body.data, err = readBody(r, maxBodyBytes); err != nil {
		return nil, err
	}
	contentType := r.Header.Get("Content-Type")
	switch {
	case len(r.Header["Content-Type"]) > 1:
		err = malformed("the Content-Type header is repeated")
	case m.Model != route.InJSON && hasPrefixFold(contentType, "multipart/"):
		err = q.scanForm(contentType)
	case len(q.body.data) > 0 || q.modelInBody():
		err = q.scanJSON()
	}
	if err != nil {
		return nil, err
	}
	return q, nil
}

func (q *Request) scanQuery(raw string) *Error {
	if raw == "" {
		return nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return malformed("the query string cannot be parsed")
	}
	if q.Entry.Model == route.InQuery {
		q.Model = query.Get(q.Field)
	}
	for name, values := range query {
		if !strings.EqualFold(name, "model") && !strings.EqualFold(name, q.Field) {
			q.Indirect = q.Indirect || picksModels(name)
			continue
		}
		for _, model := range values {
			if model == "" { // it would hide the body's, and select the upstream's default
				return malformed(fmt.Sprintf("the query parameter %q is empty", q.Field))
			}
			q.alsoNames(model)
		}
	}
	return nil
}

// picksModels reports whether a query parameter or form field can select models
// in ways that only a JSON body lets us check.
func picksModels(name string) bool {
	base, _, subscripted := strings.Cut(name, "[")
	kind := topLevelKeys.find([]byte(base)).kind
	return kind == modelList || kind == indirect || kind == modelName && subscripted
}

func (q *Request) alsoNames(model string) {
	if model != "" && len(q.Others) < 2 && !slices.Contains(q.Others, model) {
		q.Others = append(q.Others, model)
	}
}

func (q *Request) modelInBody() bool {
	return q.Entry.Model == route.InJSON || q.Entry.Model == route.InForm
}

// Grant gives model to a request that names none in its route's place for one.
// out is the copy of the HTTP request that will be passed on.
func (q *Request) Grant(out *http.Request, model string) {
	if q.Model != "" || model == "" {
		return
	}
	q.Model = model
	switch {
	case q.Entry.Model == route.InQuery:
		SetQuery(out, strings.TrimPrefix(out.URL.RawQuery+"&"+url.Values{q.Field: {model}}.Encode(), "&"))
	case q.KeepBody:
	case q.json != nil:
		q.body.edit(q.json.setModel(q.Field, model))
	case q.form != nil:
		q.body.edit(q.form.setModel(q.Field, model))
	}
}

// AskForUsage makes a streamed chat report its usage. It returns true if the
// client had not asked for that itself.
func (q *Request) AskForUsage() bool {
	if !q.StreamOptions || !q.Stream || q.json == nil || q.json.wantsUsage {
		return false
	}
	q.body.edit(q.json.setIncludeUsage())
	return true
}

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

type contextKey struct{}

// NewContext returns a context from which [Resume] gets q.
func NewContext(ctx context.Context, q *Request) context.Context {
	return context.WithValue(ctx, contextKey{}, q)
}

// Resume returns what an earlier middleware has read of r, or nil. If the body has
// been replaced since, only the route still holds, and current is false.
func Resume(r *http.Request) (q *Request, current bool) {
	q, ok := r.Context().Value(contextKey{}).(*Request)
	if !ok {
		return nil, false
	}
	resumed := *q // a retry may come this way again, so edits go to a copy
	return &resumed, r.Body == q.body.attached
}
