package dashboard

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// form is the fields of a form, and what is wrong with them.
type form struct {
	values map[string]string
	// Field is the one that Problem is about, if it is about one.
	Field, Problem string
	status         int
}

// formOf takes pairs of a field and its value.
func formOf(pairs ...string) *form {
	f := &form{values: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		f.values[pair[0]] = pair[1]
	}
	return f
}

// submitted returns the form that the request has sent.
func (v *view) submitted() *form {
	f := formOf()
	for name := range v.request.PostForm {
		f.values[name] = strings.TrimSpace(v.request.PostForm.Get(name))
	}
	return f
}

// Get returns the value of a field.
func (f *form) Get(field string) string { return f.values[field] }

// Outage reports whether the form has come back because its store has failed.
func (f *form) Outage() bool { return f.status == http.StatusServiceUnavailable }

// input is a field, for the template that shows one.
type input struct{ Name, Label, Hint, Value, Problem string }

// Input describes a field.
func (f *form) Input(name, label, hint string) input {
	in := input{Name: name, Label: label, Hint: hint, Value: f.Get(name)}
	if f.Field == name {
		in.Problem = f.Problem
	}
	return in
}

// reject notes what is wrong with a field, unless another is wrong already.
func (f *form) reject(field, problem string) {
	if f.Problem == "" {
		f.Field, f.Problem, f.status = field, problem, http.StatusUnprocessableEntity
	}
}

// fieldError matches the errors of validation, which begin with the field that is wrong.
var fieldError = regexp.MustCompile(`(?s)^(?:\w+: )?(?:Grant|Limit)\.(\w+)(?:\[\d+\])?:? (.*)`)

// fields has the form's name for each of those, and how a sentence about it begins.
var fields = map[string]struct{ name, subject string }{
	"KeyID": {"key", "The key id "}, "Models": {"models", "A model "}, "Model": {"model", "The model "},
	"Provider": {"provider", "The provider "}, "Name": {"name", "The name "}, "Expires": {"expires", "The expiry "},
	"Unit": {"unit", "The unit "}, "Per": {"per", "The period "}, "Max": {"max", "The amount "}, "Zone": {"zone", ""},
}

// fail notes an error on the form, so that it comes back with its values.
func (h *handler) fail(v *view, f *form, err error) {
	if match := fieldError.FindStringSubmatch(err.Error()); match != nil {
		f.reject(fields[match[1]].name, fields[match[1]].subject+match[2]+".")
		return
	}
	p := h.problemOf(v, err)
	f.Problem, f.status = p.Message, p.Status
}

// Nonce returns a value that tells one sending of a form from all others.
func (*form) Nonce() string { return rand.Text() }

var errSentTwice = &problem{
	http.StatusConflict, "That form has been sent before",
	"No second token was made. A secret is shown only once: if you have missed it, rotate its token.",
}

// nonces remembers the latest forms that made a token, so that a reload does not make another.
type nonces struct {
	mu     sync.Mutex
	latest [1024][sha256.Size]byte
	next   int
}

// claim reports whether the form is new. One without a nonce comes from a script, and always is.
func (n *nonces) claim(f *form) bool {
	if f.Get("nonce") == "" {
		return true
	}
	sum := sha256.Sum256([]byte(f.Get("nonce")))
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.Contains(n.latest[:], sum) {
		return false
	}
	n.latest[n.next], n.next = sum, (n.next+1)%len(n.latest)
	return true
}

var notices = map[string]string{
	"changed": "The token has been changed.", "revoked": "The token has been revoked.",
	"set": "The limit has been set.", "deleted": "The limit has been deleted.",
}

// Notice confirms the change that has led to this page, if one has.
func (v *view) Notice() string { return notices[v.Param("done")] }
