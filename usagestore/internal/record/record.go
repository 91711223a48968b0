// Package record is a usage event on its way to a table: cleaned, encoded as a spool
// line, and told apart from its repeats.
package record

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore"
)

// Columns is a selection of the columns of usage_events.
type Columns = *column.Table[usagestore.Event]

// AllColumns has a column for every field of an event.
var AllColumns Columns = column.Of[usagestore.Event]()

// RequiredColumns are those that every table has.
var RequiredColumns Columns = AllColumns.Without(func(c column.Column) bool { return c.Optional })

var requestedModelColumn = AllColumns.Only("requested_model")

// State is where a record has ended up.
type State int

// The states.
const (
	Pending State = iota // no write has been tried, or it failed and nobody has acted on that
	Written
	Spooled // on disk, until the database takes it
	Held    // in memory, until the database takes it
	Lost
)

// Record is a clean event. It belongs to one goroutine at a time.
type Record struct {
	Event usagestore.Event
	nulls column.Nulls

	// Tracked means that the event's request was announced with
	// [usagestore.Tracker], so that it is held in memory rather than lost.
	Tracked bool

	// Pruned means that it is not written, because its row may have been pruned.
	Pruned bool

	State State
	// Err is why the record is not written.
	Err error
	// ID is that of its row, on SQLite.
	ID int64
}

// New takes an event from a caller.
func New(event *usagestore.Event) *Record {
	r := &Record{Event: *event}
	r.clean()
	if r.Event.RequestID == "" {
		r.Event.RequestID = usagestore.NewRequestID()
	}
	return r
}

// Parse takes an event from a spool line. It makes up no request id, since one that
// differed from replay to replay would identify nothing.
func Parse(line []byte) (*Record, error) {
	r := &Record{}
	nulls, err := AllColumns.ParseJSON(line, &r.Event)
	if err != nil {
		return nil, err
	}
	r.nulls = nulls
	r.clean()
	return r, nil
}

func (r *Record) clean() {
	e := &r.Event
	AllColumns.Clean(e, &e.ErrorMessage)
	if e.CreatedAt.IsZero() {
		e.CreatedAt = time.Now()
	}
	e.CreatedAt = e.CreatedAt.UTC().Truncate(time.Microsecond)
	e.RequestedModel = cmp.Or(e.RequestedModel, e.Model)
	r.nulls &^= requestedModelColumn
}

// Row returns the record's values in the given columns.
func (r *Record) Row(columns Columns) column.Row { return columns.Row(&r.Event, r.nulls) }

// AppendLine writes the record as a spool line, with its newline.
func (r *Record) AppendLine(dst []byte) []byte {
	row := r.Row(AllColumns)
	return append(row.AppendJSON(dst), '\n')
}

// Lines returns the spool lines of records.
func Lines(records []*Record) []byte {
	var text []byte
	for _, r := range records {
		text = r.AppendLine(text)
	}
	return text
}

// SetState gives all records the same state.
func SetState(records []*Record, state State) {
	for _, r := range records {
		r.State = state
	}
}

// Events returns the events of records. An event never changes, so this may be called
// while another goroutine has the records.
func Events(records []*Record) []usagestore.Event {
	events := make([]usagestore.Event, len(records))
	for i, r := range records {
		events[i] = r.Event
	}
	return events
}

// LossError returns the error for n lost events, or nil if n is zero.
func LossError(n int, cause error) error {
	if n == 0 {
		return nil
	}
	return fmt.Errorf("%d usage events lost: %w", n, cause)
}
