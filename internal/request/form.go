package request

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strings"
)

const (
	maxFormParts  = 1000
	maxModelBytes = 4096
)

// formLayout is what is remembered of a multipart body.
type formLayout struct {
	delimiter string // "--" and the boundary
	first     int    // where the first delimiter starts
	newline   string // what ends its line
	hasModel  bool
	textBytes int64 // of the fields that are not files
}

func (l *formLayout) setModel(field, model string) edit {
	header := fmt.Sprintf("Content-Disposition: form-data; name=%q", field)
	return edit{span{l.first, l.first}, strings.Join([]string{l.delimiter, header, "", model, ""}, l.newline)}
}

var errBadForm = malformed("the body is not a well-formed multipart form")

func (q *Request) scanForm(contentType string) *Error {
	mediaType, params, err := mime.ParseMediaType(contentType)
	boundary := params["boundary"]
	if err != nil || mediaType != "multipart/form-data" || boundary == "" || mentions(contentType, "boundary") > 1+mentions(boundary, "boundary") {
		return malformed("the Content-Type must be multipart/form-data with one boundary")
	}
	if foreignCharset(contentType) {
		return malformed("the charset of a form must be UTF-8")
	}
	data := q.body.data
	q.form = &formLayout{delimiter: "--" + boundary, newline: "\r\n"}
	q.form.first = bytes.Index(data, []byte(q.form.delimiter))

	parts := 0
	for form := multipart.NewReader(bytes.NewReader(data), boundary); ; parts++ {
		part, err := form.NextRawPart()
		if err == io.EOF { // a wrapped EOF is a form that ends too soon
			break
		}
		if err != nil {
			return errBadForm
		}
		if parts == maxFormParts {
			return malformed(fmt.Sprintf("the form has more than %d parts", maxFormParts))
		}
		if err := q.scanPart(part); err != nil {
			return err
		}
	}

	// A laxer parser could start a part at a delimiter that we took for content, and
	// one that expects JSON could find it in a preamble.
	if parts == 0 || bytes.Count(data, []byte(q.form.delimiter)) != parts+1 || len(bytes.TrimSpace(data[:q.form.first])) > 0 {
		return errBadForm
	}
	if bytes.HasPrefix(data[q.form.first+len(q.form.delimiter):], []byte("\n")) {
		q.form.newline = "\n"
	}
	return nil
}

func (q *Request) scanPart(part *multipart.Part) *Error {
	// Parsers differ on which of two headers counts, on name*= and on escapes.
	dispositions := part.Header["Content-Disposition"]
	name := part.FormName()
	if len(dispositions) != 1 || name == "" || strings.ContainsAny(name, `\%`) || name != strings.TrimSpace(name) ||
		mentions(dispositions[0], "name*") > mentions(dispositions[0], "filename*") {
		return malformed("every part of the form needs one plain name")
	}
	if strings.EqualFold(name, q.Field) || strings.EqualFold(name, "model") {
		return q.scanModelPart(part, name)
	}

	q.Indirect = q.Indirect || picksModels(name)
	size, err := io.Copy(io.Discard, part)
	if err != nil {
		return errBadForm
	}
	if part.FileName() == "" {
		q.form.textBytes += size
	}
	return nil
}

func (q *Request) scanModelPart(part *multipart.Part, name string) *Error {
	value, err := io.ReadAll(io.LimitReader(part, maxModelBytes+1))
	if err != nil {
		return errBadForm
	}
	encoding := strings.ToLower(part.Header.Get("Content-Transfer-Encoding"))
	own := name == q.Field && q.modelInBody()

	var fault string
	switch {
	case name != q.Field && name != "model":
		fault = "is written in another letter case"
	case own && q.form.hasModel:
		fault = "is repeated"
	case mentions(part.Header.Get("Content-Disposition"), "filename") > 0:
		fault = "is a file"
	case encoding != "" && encoding != "7bit" && encoding != "8bit" && encoding != "binary":
		fault = "has a Content-Transfer-Encoding"
	case len(value) == 0 || len(value) > maxModelBytes:
		fault = "is empty or too long"
	case own:
		q.Model, q.form.hasModel = string(value), true
		return nil
	default:
		q.alsoNames(string(value))
		return nil
	}
	return malformed(fmt.Sprintf("the form field %q %s", q.Field, fault))
}

func mentions(header, word string) int { return strings.Count(strings.ToLower(header), word) }
