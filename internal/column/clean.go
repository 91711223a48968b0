package column

import (
	"math"
	"reflect"
	"strings"
	"unicode/utf8"
)

const (
	maxTextBytes     = 1024 // well within the 2,704 bytes of a PostgreSQL index entry
	maxLongTextBytes = 4096
)

// MaxMagnitude bounds the numbers of an event, which leaves room to add them up.
const MaxMagnitude = 1e12

// Clean makes e fit both databases and the spool alike, and gives it its own
// copies of what its pointers point to. A number that is out of range becomes
// zero, and is noted in the text that remark points to, which is a long column.
// Cleaning an event a second time changes nothing.
func (t *Table[E]) Clean(e *E, remark *string) {
	var zeroed []string
	event := reflect.ValueOf(e).Elem()
	for i := range t.Columns {
		c := &t.Columns[i]
		value := event.Field(c.field)
		if c.Pointer {
			if value.IsNil() {
				continue
			}
			own := reflect.New(value.Type().Elem())
			own.Elem().Set(value.Elem())
			value.Set(own)
			value = own.Elem()
		}

		switch {
		case c.Kind == Text:
			value.SetString(cleanText(value.String(), c.maxBytes))
		case !inRange(c.Kind, value):
			value.SetZero()
			zeroed = append(zeroed, c.Name)
		}
	}

	if len(zeroed) > 0 {
		note := "[out of range: " + strings.Join(zeroed, ", ") + "]"
		*remark = strings.TrimSpace(cleanText(*remark, maxLongTextBytes-len(note)-1) + " " + note)
	}
}

func inRange(kind Kind, value reflect.Value) bool {
	switch kind {
	case Int32:
		return value.Int() >= math.MinInt32 && value.Int() <= math.MaxInt32
	case Int64:
		return value.Int() >= -MaxMagnitude && value.Int() <= MaxMagnitude
	case Float:
		return math.Abs(value.Float()) <= MaxMagnitude // false for NaN too
	case Time:
		year := TimeOf(value).UTC().Year()
		return year >= 1 && year <= 9999
	default:
		return true
	}
}

// CleanKey cleans a text as an indexed column would have been.
func CleanKey(text string) string { return cleanText(text, maxTextBytes) }

// cleanText replaces NUL and invalid UTF-8 with U+FFFD, and cuts the result to at
// most limit bytes, between runes.
func cleanText(text string, limit int) string {
	if len(text) <= limit && (plainASCII(text) || utf8.ValidString(text) && strings.IndexByte(text, 0) < 0) {
		return text
	}
	clean := make([]byte, 0, min(len(text), limit))
	for _, r := range text {
		if r == 0 {
			r = utf8.RuneError
		}
		if len(clean)+utf8.RuneLen(r) > limit {
			break
		}
		clean = utf8.AppendRune(clean, r)
	}
	return string(clean)
}

// plainASCII reports whether text needs no cleaning, and no escaping in JSON or in
// SQL. Nearly all text is like that.
func plainASCII(text string) bool {
	for i := range len(text) {
		if !plainBytes[text[i]] {
			return false
		}
	}
	return true
}

var plainBytes = func() (plain [256]bool) {
	for b := ' '; b <= '~'; b++ {
		plain[b] = b != '"' && b != '\'' && b != '\\'
	}
	return plain
}()
