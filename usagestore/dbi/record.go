package dbi

import (
	"cmp"
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore"
)

var (
	table                = column.Of[usagestore.Event]()
	requestedModelColumn = table.Only("requested_model")
)

// record is a clean event on its way to the table.
type record struct {
	event usagestore.Event
	nulls column.Nulls

	// What became of it. With none of these set, it was committed.
	failure *failure
	spooled bool
	lost    error

	id int64 // of its row, on SQLite
}

// newRecord takes an event from a caller.
func newRecord(event *usagestore.Event) *record {
	r := &record{event: *event}
	r.clean()
	if r.event.RequestID == "" {
		r.event.RequestID = usagestore.NewRequestID()
	}
	return r
}

// parseRecord takes an event from the spool. It makes up no request id, since one
// that differed from replay to replay would identify nothing.
func parseRecord(line []byte) (*record, error) {
	r := &record{}
	var err error
	if r.nulls, err = table.ParseJSON(line, &r.event); err != nil {
		return nil, err
	}
	r.clean()
	return r, nil
}

func (r *record) clean() {
	e := &r.event
	table.Clean(e, &e.ErrorMessage)
	if e.CreatedAt.IsZero() {
		e.CreatedAt = time.Now()
	}
	e.CreatedAt = e.CreatedAt.UTC().Truncate(time.Microsecond)
	e.RequestedModel = cmp.Or(e.RequestedModel, e.Model)
	r.nulls &^= requestedModelColumn
}

func (r *record) row() column.Row { return table.Row(&r.event, r.nulls) }

func (r *record) appendLine(dst []byte) []byte {
	row := r.row()
	return append(row.AppendJSON(dst), '\n')
}

func lines(records []*record) []byte {
	var text []byte
	for _, r := range records {
		text = r.appendLine(text)
	}
	return text
}

// repeatKey is what a row must share with an event to be that event. The request
// id and the time are not enough: Perl's ids come from clients, and its times are
// whole seconds. An event without a request id is never taken for a repeat.
type repeatKey struct {
	requestID            string
	createdAt            int64
	keyID, model         string
	input, output, total int64
}

func (r *record) key() repeatKey {
	e := &r.event
	return repeatKey{e.RequestID, e.CreatedAt.UnixMicro(), e.APIKeyID, e.Model, e.InputTokens, e.OutputTokens, e.TotalTokens}
}

// findByTime reports whether the index on created_at tells the records apart
// better than the one on request_id. No planner knows that of a fresh table, and
// the wrong choice makes a replay quadratic.
func findByTime(records []*record) bool {
	ids, times := make(map[string]int, len(records)), make(map[int64]int, len(records))
	var idPairs, timePairs int
	for _, r := range records {
		if id, at := r.event.RequestID, r.event.CreatedAt.UnixMicro(); id != "" {
			idPairs, timePairs = idPairs+ids[id], timePairs+times[at]
			ids[id]++
			times[at]++
		}
	}
	return timePairs < idPairs
}
