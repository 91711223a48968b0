package column

import (
	"math"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollgate/tollgate/internal/instant"
)

// AppendJSON writes the row as the object on a spool line, without its NULLs.
func (r *Row) AppendJSON(dst []byte) []byte {
	start := len(dst)
	for i := range r.columns {
		value, ok := r.Value(i)
		if !ok {
			continue
		}
		c := &r.columns[i]
		dst = append(dst, c.jsonKey...)
		switch {
		case c.Kind == Text && !plainASCII(value.String()):
			dst, _ = jsontext.AppendQuote(dst, value.String()) // invalid UTF-8 becomes U+FFFD
		case c.Kind == Text, c.Kind == Time, c.Kind == Float && !finite(value.Float()):
			dst = append(appendPlain(append(dst, '"'), c.Kind, value), '"')
		default:
			dst = appendPlain(dst, c.Kind, value)
		}
	}
	dst[start] = '{' // in place of the first comma; NOT NULL columns are always there
	return append(dst, '}')
}

// AppendArgs adds the row's values as the arguments of a SQLite statement.
func (r *Row) AppendArgs(args []any) []any {
	for i := range r.columns {
		value, ok := r.Value(i)
		switch kind := r.columns[i].Kind; {
		case !ok:
			args = append(args, nil)
		case kind == Text:
			args = append(args, value.String())
		case kind == Time:
			args = append(args, instant.Format(TimeOf(value)))
		case kind == Bool:
			args = append(args, value.Bool())
		case kind == Float:
			args = append(args, value.Float())
		default:
			args = append(args, value.Int())
		}
	}
	return args
}

func appendPlain(dst []byte, kind Kind, value reflect.Value) []byte {
	switch kind {
	case Text:
		return append(dst, value.String()...)
	case Time:
		return instant.Append(dst, TimeOf(value))
	case Bool:
		if value.Bool() {
			return append(dst, '1')
		}
		return append(dst, '0')
	case Float:
		return strconv.AppendFloat(dst, value.Float(), 'g', -1, 64)
	default:
		return strconv.AppendInt(dst, value.Int(), 10)
	}
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }
