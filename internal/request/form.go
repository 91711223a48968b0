package request

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strings"
)

const maxFormParts = 1000

// formLayout is what is remembered of a multipart body.
type formLayout struct {
	delimiter string // "--" and the boundary
	first     int    // where the first delimiter starts
	newline   string // what ends its line
	hasModel  bool
	textBytes int64 // of the fields that are not files

	files, fileBytes int64
}

func (l *formLayout) setModel(field, model string) edit {
	header := fmt.Sprintf("Content-Disposition: form-data; name=%q", field)
	return edit{span{l.first, l.first}, strings.Join([]string{l.delimiter, header, "", model, ""}, l.newline)}
}

var errBadForm = malformed("the body is not a well-formed multipart form")

func (s *scanner) scanForm(contentType string) *Error {
	mediaType, params, err := mime.ParseMediaType(contentType)
	boundary := params["boundary"]
	if err != nil || mediaType != "multipart/form-data" || boundary == "" || mentions(contentType, "boundary") > 1+mentions(boundary, "boundary") {
		return malformed("the Content-Type must be multipart/form-data with one boundary")
	}
	if foreignCharset(contentType) {
		return malformed("the charset of a form must be UTF-8")
	}
	data := s.body.data
	s.form = &formLayout{delimiter: "--" + boundary, newline: "\r\n"}
	s.form.first = bytes.Index(data, []byte(s.form.delimiter))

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
		if err := s.scanPart(part); err != nil {
			return err
		}
	}

	// A laxer parser could start a part at a delimiter that we took for content, and
	// one that expects JSON could find it in a preamble.
	if parts == 0 || bytes.Count(data, []byte(s.form.delimiter)) != parts+1 || len(bytes.TrimSpace(data[:s.form.first])) > 0 {
		return errBadForm
	}
	if bytes.HasPrefix(data[s.form.first+len(s.form.delimiter):], []byte("\n")) {
		s.form.newline = "\n"
	}
	return nil
}

func (s *scanner) scanPart(part *multipart.Part) *Error {
	// Parsers differ on which of two headers counts, on name*= and on escapes.
	dispositions := part.Header["Content-Disposition"]
	name := part.FormName()
	if len(dispositions) != 1 || name == "" || strings.ContainsAny(name, `\%`) || name != strings.TrimSpace(name) ||
		mentions(dispositions[0], "name*") > mentions(dispositions[0], "filename*") {
		return malformed("every part of the form needs one plain name")
	}
	if strings.EqualFold(name, s.spec.Field) || strings.EqualFold(name, "model") {
		return s.scanModelPart(part, name)
	}

	start, err := io.ReadAll(io.LimitReader(part, maxModelBytes+1))
	if err != nil {
		return errBadForm
	}
	rest, err := io.Copy(io.Discard, part)
	if err != nil {
		return errBadForm
	}
	if part.FileName() == "" {
		s.form.textBytes += int64(len(start)) + rest
	} else {
		s.form.files, s.form.fileBytes = s.form.files+1, s.form.fileBytes+int64(len(start))+rest
	}
	if (rest > 0 || isEncoded(part)) && (s.spec.Keys.flatKind(name) != Data || s.spec.Keys.find([]byte(name)).Once) {
		return malformed("a form field that can name a model or decide the price is too long, or has a Content-Transfer-Encoding")
	}
	s.scanFlat(name, string(start))
	return s.scanFact(name, start)
}

// scanFact gives the start of a field to the fact of its name, if there is one, as a JSON string.
func (s *scanner) scanFact(name string, start []byte) *Error {
	key := s.spec.Keys.find([]byte(name))
	if key.Fact == nil {
		return nil
	}
	if key.Once {
		if err := s.once([]byte(name), key.Name); err != nil {
			return describe(err, "")
		}
	}
	key.Fact(&s.Facts, []byte(quote(string(start))))
	return nil
}

func isEncoded(part *multipart.Part) bool {
	encoding := strings.ToLower(part.Header.Get("Content-Transfer-Encoding"))
	return encoding != "" && encoding != "7bit" && encoding != "8bit" && encoding != "binary"
}

func (s *scanner) scanModelPart(part *multipart.Part, name string) *Error {
	value, err := io.ReadAll(io.LimitReader(part, maxModelBytes+1))
	if err != nil {
		return errBadForm
	}
	own := name == s.spec.Field && s.spec.Source.inBody()

	var fault string
	switch {
	case name != s.spec.Field && name != "model":
		fault = "is written in another letter case"
	case own && s.form.hasModel:
		fault = "is repeated"
	case mentions(part.Header.Get("Content-Disposition"), "filename") > 0:
		fault = "is a file"
	case isEncoded(part):
		fault = "has a Content-Transfer-Encoding"
	case len(value) == 0 || len(value) > maxModelBytes:
		fault = "is empty or too long"
	case own:
		s.Model, s.form.hasModel = string(value), true
		return nil
	default:
		s.alsoNames(string(value))
		return nil
	}
	return malformed(fmt.Sprintf("the form field %q %s", s.spec.Field, fault))
}

func mentions(header, word string) int { return strings.Count(strings.ToLower(header), word) }
