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
	// withdrawalNote has no spool line. It cancels the request's estimate in that file.
	withdrawalNote = "withdrawal"
)

func appendWithdrawal(dst []byte, request string) []byte {
	return append(dst, withdrawalNote+"\t"+request+"\t\n"...)
}

func appendNote(dst []byte, kind, request string, r *record.Record) []byte {
	dst = append(append(dst, kind...), '\t')
	dst = append(append(dst, request...), '\t')
	return r.AppendLine(dst)
}

// Recover returns one record for each request that a file of notes has not withdrawn: its
// final event if it got that far before its process died, and else its estimate.
func Recover(notes []byte) (records []*record.Record) {
	var order []string
	latest := map[string]*record.Record{} // nil for a request that is withdrawn
	for line := range bytes.Lines(notes) {
		fields := bytes.SplitN(line, []byte("\t"), 3)
		if len(fields) < 3 {
			continue
		}
		kind, request := string(fields[0]), string(fields[1])
		if kind == withdrawalNote {
			latest[request] = nil
			continue
		}
		r, err := record.Parse(fields[2])
		if err != nil { // half a line: the process died before it could act on it
			continue
		}
		_, seen := latest[request]
		if !seen {
			order = append(order, request)
		}
		if !seen || kind == finalNote { // an estimate may be written after the note that replaces it
			latest[request] = r
		}
	}
	for _, request := range order {
		if r := latest[request]; r != nil {
			records = append(records, r)
		}
	}
	return records
}
