package usagestore

import (
	"time"

	"github.com/tollgate/tollgate/internal/instant"
)

// Filter selects events. An event must meet every field that is set, so the zero Filter
// selects all. Texts must match exactly.
type Filter struct {
	// Since <= created_at < Until. A zero time leaves that end open. The meter dates an event
	// at the end of its request.
	Since, Until time.Time

	APIKeyID string
	// Under selects a key id and those below it: acme has acme/search, and not acme2.
	Under string

	// Model is the one that answered, and RequestedModel the one that was asked for.
	// EitherModel matches both, so gpt-4o finds what gpt-4o-2024-08-06 answered for it.
	Model, RequestedModel, EitherModel string
	Provider                           string
	Outcome                            Outcome

	// EndUser and RequestID are in no rollup, so a sum for one reads the events themselves.
	EndUser, RequestID string

	// Limit is the length of [Report.Recent], 20 by default. For [Reader.Events] it is the
	// number of events, all by default.
	Limit int
	// NewestFirst reverses the order of [Reader.Events], and Offset skips its first events.
	// [Filter.NextPage] keeps Offset small.
	NewestFirst bool
	Offset      int
}

// Outcome selects events by [Event.OK]. The empty one selects both kinds.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
)

// NextPage returns the filter for the events that follow page, which [Reader.Events] gave for
// f. The first page's filter must have no Offset. A later page then costs no more than the first,
// and new events do not shift it.
func (f Filter) NextPage(page []Event) Filter {
	if len(page) == 0 {
		return f
	}
	// The range now begins at the last event's instant, and Offset counts the events of that
	// instant that have been given.
	last := page[len(page)-1].CreatedAt
	bound, next := &f.Since, last
	if f.NewestFirst {
		bound, next = &f.Until, last.Add(time.Microsecond)
	}
	given := 0
	for given < len(page) && page[len(page)-1-given].CreatedAt.Equal(last) {
		given++
	}
	if bound.Equal(next) {
		given += f.Offset
	}
	*bound, f.Offset = next, given
	return f
}

// ParseTime reads a bound of a [Filter] as people write it: a date or a time, in any
// of the usual ISO 8601 and SQL spellings. One without a zone is in UTC.
func ParseTime(text string) (time.Time, error) { return instant.Parse(text) }

// ParseTimeIn is [ParseTime] for a text that is in zone, unless it names its own.
func ParseTimeIn(text string, zone *time.Location) (time.Time, error) {
	return instant.ParseIn(text, zone)
}
