package jsonlog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"regexp"

	"github.com/tollgate/tollgate/usagestore/internal/disk"
)

// span is a line, or a part of one.
type span struct {
	text           []byte // incomplete, if length is over the limit
	offset, length int64
	number         int64 // of the line
}

func decodeLines(lines []span) []entry {
	entries := make([]entry, 0, len(lines))
	for _, line := range lines {
		text := disk.TrimLine(line.text)
		switch {
		case line.length > disk.MaxLineBytes:
			entries = append(entries, line.unreadable(errTooLong))
		case len(text) > 0:
			e := line.decode()
			if e.unreadable == nil {
				entries = append(entries, e)
			} else {
				entries = append(entries, line.salvage(e)...)
			}
		}
	}
	return entries
}

func (s span) decode() entry {
	r, err := decode(disk.TrimLine(s.text))
	if err != nil {
		return s.unreadable(err)
	}
	r.ID = s.number
	return entry{record: r, place: s.place()}
}

// place is the span's offset and length, and a checksum that shows if other text takes its place.
func (s span) place() string {
	place := binary.BigEndian.AppendUint64(make([]byte, 0, 16), uint64(s.offset)) //nolint:gosec // not negative
	place = binary.BigEndian.AppendUint32(place, uint32(s.length))                //nolint:gosec // at most disk.MaxLineBytes
	return string(binary.BigEndian.AppendUint32(place, crc32.ChecksumIEEE(s.text)))
}

// spanAt returns the span at a place, without its text.
func spanAt(place string) span {
	b := []byte(place)
	return span{offset: int64(binary.BigEndian.Uint64(b)), length: int64(binary.BigEndian.Uint32(b[8:]))} //nolint:gosec // it was an int64
}

func (s span) unreadable(why error) entry {
	return entry{unreadable: fmt.Errorf("line %d: %w", s.number, why)}
}

// salvage returns the events in a line that is unreadable as a whole, and that failure too
// if a part of the line is none. Another program may append to the half line of a process that
// died, which would otherwise cost an acknowledged event.
func (s span) salvage(failure entry) (entries []entry) {
	whole := true
	for from, to := range objects(s.text) {
		part := span{s.text[from:to], s.offset + int64(from), int64(to - from), s.number}
		if e := part.decode(); e.unreadable == nil {
			entries = append(entries, e)
		} else if len(disk.TrimLine(part.text)) > 0 {
			whole = false
		}
	}
	if !whole {
		entries = append(entries, failure)
	}
	return entries
}

// objectStart cannot match inside a JSON string, where a quote has a backslash before it.
var objectStart = regexp.MustCompile(`\{\s*"\w`)

// objects cuts a line before each start of an object, and yields the bounds of the parts.
func objects(line []byte) iter.Seq2[int, int] {
	return func(yield func(from, to int) bool) {
		for from := 0; from < len(line); {
			to := len(line)
			if next := objectStart.FindIndex(line[from+1:]); next != nil {
				to = from + 1 + next[0]
			}
			if !yield(from, to) {
				return
			}
			from = to
		}
	}
}
