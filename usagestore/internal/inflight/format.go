package inflight

import (
	"bytes"

	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// A line of notes is a kind, the id that the request has in its estimates, and a spool
// line, with a tab between them. That is not JSON, so nothing takes it for an event.
const (
	estimateNote = "estimate"
	finalNote    = "final"
)

func appendNote(dst []byte, kind, request string, r *record.Record) []byte {
	dst = append(append(dst, kind...), '\t')
	dst = append(append(dst, request...), '\t')
	return r.AppendLine(dst)
}

// Recover returns one record for each request in the notes of a process that has died:
// its final event if it got that far, and else its estimate.
func Recover(notes []byte) (records []*record.Record) {
	positions := map[string]int{}
	for line := range bytes.Lines(notes) {
		fields := bytes.SplitN(line, []byte("\t"), 3)
		if len(fields) < 3 {
			continue
		}
		r, err := record.Parse(fields[2])
		if err != nil { // half a line: the process died before it could act on it
			continue
		}
		i, seen := positions[string(fields[1])]
		switch {
		case !seen:
			positions[string(fields[1])] = len(records)
			records = append(records, r)
		case string(fields[0]) == finalNote:
			records[i] = r
		}
	}
	return records
}
