package request

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// body is the client's bytes and our few changes to them, which are spliced in
// as it is read, so that a large body is never copied.
type body struct {
	data     []byte
	edits    []edit        // by position
	attached io.ReadCloser // the reader last given to an http.Request
}

// span is the bytes from start up to end.
type span struct{ start, end int }

// edit replaces a span of the body.
type edit struct {
	span
	text string
}

func (b *body) edit(e edit) {
	b.edits = append(slices.Clip(b.edits), e)
	slices.SortStableFunc(b.edits, func(x, y edit) int { return cmp.Compare(x.start, y.start) })
}

func (b *body) size() int64 {
	n := len(b.data)
	for _, e := range b.edits {
		n += len(e.text) - (e.end - e.start)
	}
	return int64(n)
}

func (b *body) open() io.ReadCloser {
	switch {
	case len(b.data) == 0:
		return http.NoBody
	case len(b.edits) == 0:
		// http.Transport knows this type, and sends it in one write with the headers.
		return io.NopCloser(bytes.NewReader(b.data))
	}
	var parts []io.Reader
	next := 0
	for _, e := range b.edits {
		parts = append(parts, bytes.NewReader(b.data[next:e.start]), strings.NewReader(e.text))
		next = e.end
	}
	return io.NopCloser(io.MultiReader(append(parts, bytes.NewReader(b.data[next:]))...))
}

// Attach gives the body, plain and with its edits, to out, a copy of the HTTP request with
// headers of its own.
func (q *Request) Attach(out *http.Request) {
	if !q.spec.Source.HasBody() {
		return
	}
	q.body.attached = q.body.open()
	b := q.body
	out.Body, out.ContentLength, out.TransferEncoding = b.attached, b.size(), nil
	out.GetBody = func() (io.ReadCloser, error) { return b.open(), nil }
	if _, ok := out.Header["Content-Length"]; ok {
		out.Header["Content-Length"] = []string{strconv.FormatInt(out.ContentLength, 10)}
	}
	delete(out.Header, "Content-Encoding")
	delete(out.Header, "Expect") // it has been answered

	// curl labels JSON as a form. An upstream that believed the label could find
	// "&model=" inside a JSON string, or a second "model" in another charset.
	label := out.Header.Get("Content-Type")
	if q.json != nil && (hasPrefixFold(label, "application/x-www-form-urlencoded") || hasPrefixFold(label, "multipart/") || foreignCharset(label)) {
		out.Header.Set("Content-Type", "application/json")
	}
}

// IsAttached reports whether r still has the body that Attach gave it.
func (q *Request) IsAttached(r *http.Request) bool { return r.Body == q.body.attached }

var plainCharset = regexp.MustCompile(`(?i)charset="?(utf-?8|us-ascii|iso-8859-1)"?\s*(;|$)`)

// foreignCharset reports whether a content type may change what ASCII bytes mean.
func foreignCharset(contentType string) bool {
	n := mentions(contentType, "charset")
	return n > 1 || n == 1 && !plainCharset.MatchString(contentType)
}
