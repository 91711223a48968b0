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
	"github.com/tollgate/tollgate/internal/jsonstream"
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
	present, ok := t.parseCompact(line, e)
	if !ok {
		*e = *new(E)
		var err error
		if present, err = t.parseAny(line, e); err != nil {
			return 0, err
		}
	}
	if present == 0 {
		return 0, errNoColumns
	}
	return ^present &^ t.notNull, nil
}

// parseAny returns the columns that it has set.
func (t *Table[E]) parseAny(line []byte, e *E) (Nulls, error) {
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
		key, _ := jsonstream.Unquote(name) // invalid Unicode matches no column
		var known bool
		i, known = t.find(key, i+1)
		raw, err := dec.ReadValue()
		if err != nil {
			return 0, errNotObject
		}
		c := &t.Columns[i]
		if !known || c.isNull(raw) {
			continue
		}
		text := []byte(raw)
		if raw.Kind() == '"' {
			text, _ = jsonstream.Unquote(raw) // invalid Unicode becomes U+FFFD
		}
		if raw.Kind() == '{' || raw.Kind() == '[' || !c.set(event.Field(c.field), text) {
			return 0, fmt.Errorf("the value of %s has the wrong type", c.Name)
		}
		present |= 1 << c.field
	}
	if _, err := dec.ReadToken(); err != nil {
		return 0, errNotObject
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return 0, errNotObject
	}
	return present, nil
}

// find returns the position of a column. Our own lines have their keys in order, so it
// tries the likely position first.
func (t *Table[E]) find(name []byte, likely int) (int, bool) {
	if likely < len(t.Columns) && t.Columns[likely].Name == string(name) {
		return likely, true
	}
	i, ok := t.positions[string(name)]
	return i, ok
}

// isNull reports whether a JSON value stands for NULL.
func (c *Column) isNull(raw []byte) bool {
	return raw[0] == 'n' || c.Kind != Text && string(raw) == `""`
}

// set takes a JSON value without its quotes and escapes, and reports whether it is of use.
func (c *Column) set(field reflect.Value, text []byte) bool {
	if c.Pointer {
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
