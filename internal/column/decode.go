package column

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/instant"
)

var (
	errNotObject = errors.New("not one whole JSON object")
	errNoColumns = errors.New("none of its keys is a column")

	decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}
)

// ParseJSON sets e, which must be zero, from a spool line, and returns the columns
// that are absent or null there. Like Perl, it takes numbers and text for each
// other. Keys that are not columns are ignored. Errors quote nothing of the line.
func (t *Table[E]) ParseJSON(line []byte, e *E) (Nulls, error) {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(line), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return 0, errNotObject
	}

	var present Nulls
	event := reflect.ValueOf(e).Elem()
	for i := -1; dec.PeekKind() == '"'; {
		name, err := dec.ReadValue()
		if err != nil {
			return 0, errNotObject
		}
		var known bool
		i, known = t.position(unquote(name), i+1)
		raw, err := dec.ReadValue()
		if err != nil {
			return 0, errNotObject
		}
		if !known || raw.Kind() == 'n' || t.Columns[i].Kind != Text && string(raw) == `""` {
			continue
		}
		if !t.Columns[i].set(event.Field(i), raw) {
			return 0, fmt.Errorf("the value of %s has the wrong type", t.Columns[i].Name)
		}
		present |= 1 << i
	}
	if _, err := dec.ReadToken(); err != nil {
		return 0, errNotObject
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return 0, errNotObject
	}
	if present == 0 {
		return 0, errNoColumns
	}

	nulls := ^present
	for i := range t.Columns {
		if t.Columns[i].NotNull {
			nulls &^= 1 << i
		}
	}
	return nulls, nil
}

// position finds a column. In our own lines it is nearly always the likely one.
func (t *Table[E]) position(name []byte, likely int) (int, bool) {
	if likely < len(t.Columns) && t.Columns[likely].Name == string(name) {
		return likely, true
	}
	i, ok := t.positions[string(name)]
	return i, ok
}

func (c *Column) set(field reflect.Value, raw jsontext.Value) bool {
	text := []byte(raw)
	switch raw.Kind() {
	case '{', '[':
		return false
	case '"':
		text = unquote(raw)
	default:
	}
	if c.pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}

	switch c.Kind {
	case Text:
		field.SetString(string(text))
		return true
	case Time:
		t, err := instant.Parse(string(text))
		field.Set(reflect.ValueOf(t))
		return err == nil
	case Bool:
		if b, err := strconv.ParseBool(string(text)); err == nil {
			field.SetBool(b)
			return true
		}
		f, ok := parseFloat(text)
		field.SetBool(f != 0)
		return ok
	case Float:
		f, ok := parseFloat(text)
		field.SetFloat(f)
		return ok
	default:
		n, ok := parseInt(text)
		if field.OverflowInt(n) { // an int of 32 bits
			n = math.MaxInt32
		}
		field.SetInt(n)
		return ok
	}
}

func parseFloat(text []byte) (float64, bool) {
	f, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	return f, err == nil || errors.Is(err, strconv.ErrRange)
}

// parseInt rounds a fraction. What no int64 can hold becomes the largest one, for
// Clean to deal with.
func parseInt(text []byte) (int64, bool) {
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return n, true
	}
	f, ok := parseFloat(text)
	if math.Abs(f) < math.MaxInt64 {
		return int64(math.Round(f)), ok
	}
	return math.MaxInt64, ok
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // invalid Unicode becomes U+FFFD
	return text
}
