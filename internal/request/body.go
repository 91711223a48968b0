package request

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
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

// Attach gives the body that [Read] consumed to out, a copy of the HTTP request
// with headers of its own.
func (q *Request) Attach(out *http.Request) {
	if !q.HasBody() {
		return
	}
	q.body.attached = q.body.open()
	b := q.body
	out.Body, out.ContentLength, out.TransferEncoding = b.attached, b.size(), nil
	out.GetBody = func() (io.ReadCloser, error) { return b.open(), nil }
	if _, ok := out.Header["Content-Length"]; ok {
		out.Header["Content-Length"] = []string{strconv.FormatInt(out.ContentLength, 10)}
	}
	delete(out.Header, "Expect") // it has been answered

	// curl labels JSON as a form. An upstream that believed the label could find
	// "&model=" inside a JSON string, or a second "model" in another charset.
	label := out.Header.Get("Content-Type")
	if q.json != nil && (hasPrefixFold(label, "application/x-www-form-urlencoded") || hasPrefixFold(label, "multipart/") || foreignCharset(label)) {
		out.Header.Set("Content-Type", "application/json")
	}
}

var plainCharset = regexp.MustCompile(`(?i)charset="?(utf-?8|us-ascii|iso-8859-1)"?\s*(;|$)`)

// foreignCharset reports whether a content type may change what ASCII bytes mean.
func foreignCharset(contentType string) bool {
	n := mentions(contentType, "charset")
	return n > 1 || n == 1 && !plainCharset.MatchString(contentType)
}

func readBody(r *http.Request, limit int64) ([]byte, *Error) {
	for _, encoding := range r.Header["Content-Encoding"] {
		if encoding != "" && !strings.EqualFold(encoding, "identity") {
			return nil, &Error{http.StatusUnsupportedMediaType, "a request body with a Content-Encoding is not accepted"}
		}
	}
	if r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	if r.Body == nil {
		return nil, nil
	}

	data, err := readAll(http.MaxBytesReader(nil, r.Body, limit), int(r.ContentLength))
	if exceeded, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge(exceeded.Limit)
	}
	if err != nil {
		return nil, malformed("the body did not arrive in full")
	}
	return data, nil
}

func tooLarge(limit int64) *Error {
	return &Error{http.StatusRequestEntityTooLarge, fmt.Sprintf("the request body is larger than %d bytes", limit)}
}

// readAll reads a body that claims to be of the given size. The buffer reaches
// that size in steps of four as bytes arrive: a true claim costs few copies, and
// a false one little memory.
func readAll(r io.Reader, claimed int) ([]byte, error) {
	const firstStep = 32 << 10
	var data []byte
	for claimed > 0 && len(data) <= claimed {
		size := claimed + 1 // the spare byte lets Read report the end
		for size > max(firstStep, 4*len(data)) {
			size = (size + 3) / 4
		}
		data = append(make([]byte, 0, size), data...)
		for len(data) < cap(data) {
			n, err := r.Read(data[len(data):cap(data)])
			data = data[:len(data)+n]
			if err == io.EOF {
				return data, nil
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return io.ReadAll(io.MultiReader(bytes.NewReader(data), r))
}
