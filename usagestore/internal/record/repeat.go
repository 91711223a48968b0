package record

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tollgate/tollgate/internal/instant"
)

// Rule says when an event is a repeat of a row, or of another event. Under any rule,
// an event without a request id is never one.
type Rule int

const (
	// NoRepeats is for events that are known to be in no table.
	NoRepeats Rule = iota
	// SameEvent needs the request id, the time, the key id, the model and three token
	// counts to agree. The first two are not enough: Perl's ids come from clients, and
	// its times are whole seconds.
	SameEvent
	// SameRequest needs only the request id to agree. It is for an estimate, which
	// must give way to the true event of its request.
	SameRequest
)

// identity is what a repeat has in common with its original.
type identity struct {
	requestID            string
	createdAt            int64
	keyID, model         string
	input, output, total int64
}

func (rule Rule) reduce(id identity) identity {
	if rule == SameRequest {
		return identity{requestID: id.requestID}
	}
	return id
}

func (rule Rule) identify(r *Record) identity {
	e := &r.Event
	return rule.reduce(identity{e.RequestID, e.CreatedAt.UnixMicro(), e.APIKeyID, e.Model, e.InputTokens, e.OutputTokens, e.TotalTokens})
}

// Distinct returns records without those that repeat an earlier one.
func (rule Rule) Distinct(records []*Record) []*Record {
	seen := make(map[identity]bool, len(records))
	return slices.DeleteFunc(slices.Clone(records), func(r *Record) bool {
		id := rule.identify(r)
		repeat := seen[id] && id.requestID != ""
		seen[id] = true
		return repeat
	})
}

// Search finds the records that a table does not have yet. A backend selects
// [Search.Select] from the rows whose Column is among Values, gives each such row to
// [Search.Found], and then inserts [Search.Missing].
type Search struct {
	// Column is indexed, and Values are the records' texts in it. There are none if no
	// record can be a repeat.
	Column string
	Values []string

	rule    Rule
	records []*Record
	missing map[identity]bool
}

// Candidate is the values that [Search.Select] gives for one row, as text.
type Candidate [7]string

// Search begins a search for records.
func (rule Rule) Search(records []*Record) *Search {
	s := &Search{Column: "request_id", rule: rule, records: records, missing: make(map[identity]bool, len(records))}
	byTime := rule == SameEvent && timesDifferMore(records)
	if byTime {
		s.Column = "created_at"
	}
	for _, r := range records {
		s.missing[rule.identify(r)] = true
		switch {
		case r.Event.RequestID == "":
		case byTime:
			s.Values = append(s.Values, instant.Format(r.Event.CreatedAt))
		default:
			s.Values = append(s.Values, r.Event.RequestID)
		}
	}
	return s
}

// timesDifferMore reports whether the index on created_at tells the records apart
// better than the one on request_id. The wrong choice makes a replay quadratic.
func timesDifferMore(records []*Record) bool {
	ids, times := make(map[string]int, len(records)), make(map[int64]int, len(records))
	var idPairs, timePairs int
	for _, r := range records {
		id, at := r.Event.RequestID, r.Event.CreatedAt.UnixMicro()
		if id != "" {
			idPairs, timePairs = idPairs+ids[id], timePairs+times[at]
			ids[id]++
			times[at]++
		}
	}
	return timePairs < idPairs
}

// Select returns the query without its WHERE clause. createdAt is the backend's SQL
// for that column as text.
func (*Search) Select(createdAt string) string {
	return fmt.Sprintf(`SELECT COALESCE(request_id, ''), COALESCE(%s, ''), COALESCE(api_key_id, ''), COALESCE(model, ''),
		COALESCE(input_tokens, 0), COALESCE(output_tokens, 0), COALESCE(total_tokens, 0) FROM usage_events`, createdAt)
}

// Found takes a row of the table.
func (s *Search) Found(row *Candidate) {
	if row[0] == "" {
		return
	}
	at, _ := instant.Parse(row[1]) // a time that cannot be read matches nothing
	delete(s.missing, s.rule.reduce(identity{row[0], at.UnixMicro(), row[2], row[3], count(row[4]), count(row[5]), count(row[6])}))
}

// count reads "12", or the "12.00" of a decimal column. A clean count fits a float.
func count(text string) int64 {
	n, _ := strconv.ParseFloat(text, 64)
	return int64(n)
}

// Missing returns the records of which no row was found.
func (s *Search) Missing() []*Record {
	return slices.DeleteFunc(slices.Clone(s.records), func(r *Record) bool { return !s.missing[s.rule.identify(r)] })
}
