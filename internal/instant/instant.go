// Package instant reads and writes times as text.
package instant

import (
	"errors"
	"strings"
	"time"
)

// Second is the layout of a time up to its second, without a zone.
const Second = "2006-01-02T15:04:05"

// Append writes t as the spool and SQLite hold it: in UTC, with six digits of
// fraction, or with none, as Perl writes it, on a whole second.
func Append(dst []byte, t time.Time) []byte {
	t = t.UTC()
	dst = t.AppendFormat(dst, time.RFC3339) // several times faster than any other layout
	micros := t.Nanosecond() / int(time.Microsecond)
	if micros == 0 {
		return dst
	}
	dst[len(dst)-1] = '.'
	for unit := 100_000; unit > 0; unit /= 10 {
		dst = append(dst, "0123456789"[micros/unit%10])
	}
	return append(dst, 'Z')
}

// Format is [Append] for a string.
func Format(t time.Time) string { return string(Append(make([]byte, 0, 32), t)) }

var layouts = []string{
	time.RFC3339, Second + "Z0700", Second + "Z07", Second,
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly,
}

var errSyntax = errors.New("not a time like 2026-10-01 or 2026-10-01T12:30:00Z")

// Parse reads a date or a time in any of the usual ISO 8601 and SQL spellings.
// One without a zone is in UTC.
func Parse(text string) (time.Time, error) { return ParseIn(text, time.UTC) }

// ParseIn is [Parse] for a text that is in zone, unless it names its own.
func ParseIn(text string, zone *time.Location) (time.Time, error) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if date, clock, ok := strings.Cut(text, " "); ok && !strings.Contains(date, "T") {
		text = date + "T" + strings.TrimSpace(clock)
	}
	text = strings.Replace(strings.ReplaceAll(text, " ", ""), "UTC", "Z", 1)
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, errSyntax
}
