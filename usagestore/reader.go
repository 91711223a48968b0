package usagestore

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/tollgate/tollgate/internal/calendar"
)

// Reader adds events up and lists them. Implementations are safe for concurrent use.
type Reader interface {
	// Report adds up the events that filter selects, in all, by key and by model.
	Report(ctx context.Context, filter Filter) (Report, error)

	// Summarize adds up the events of each group that has any. The groups are sorted by Start,
	// then by cost, highest first, then by requests, most first, then by their names.
	Summarize(ctx context.Context, query Query) ([]Group, error)

	// Events lists the events that filter selects, oldest first, and those of one instant in
	// the order in which they were written. An error is the last thing that it yields.
	Events(ctx context.Context, filter Filter) iter.Seq2[Event, error]
}

// ErrPruned means that a sum needs events that have been pruned, and that the sums which were
// kept for them cannot give it.
var ErrPruned = errors.New("usage events have been pruned")

// Query selects events, and says how to group them. It ignores the filter's Limit and order.
type Query struct {
	Filter
	By []Dimension
	// Depth cuts the key ids of [ByKey] to so many segments: at 1, acme/search counts as acme.
	// Zero keeps them whole.
	Depth int
	// Step splits the range into calendar periods in Zone, or in UTC if that is nil. The empty
	// Step takes the whole range at once.
	Step Step
	Zone *time.Location
}

// Dimension is a field of an event to group by.
type Dimension string

// The dimensions.
const (
	ByKey            Dimension = "key"
	ByModel          Dimension = "model"
	ByRequestedModel Dimension = "requested_model"
	ByProvider       Dimension = "provider"
	ByEndUser        Dimension = "end_user"
)

// Step is a calendar period.
type Step string

// The steps. A week begins on Monday.
const (
	Hour  = Step(calendar.Hour)
	Day   = Step(calendar.Day)
	Week  = Step(calendar.Week)
	Month = Step(calendar.Month)
)

// Period returns the bounds of the period in zone that holds t: start <= t < end. A nil zone is
// UTC. Unlike [time.Time.AddDate], it is right where the clocks skip or repeat a midnight.
func (s Step) Period(t time.Time, zone *time.Location) (start, end time.Time) {
	if zone == nil {
		zone = time.UTC
	}
	return calendar.Unit(s).Period(t, zone)
}

// Group is the sums over the events of one period that agree in a query's dimensions. The
// fields of the other dimensions are empty.
type Group struct {
	// Start is when the period begins, in the query's zone, even if the range begins later.
	// Without a Step it is zero.
	Start time.Time `json:"start,omitzero"`

	APIKeyID       string `json:"api_key_id,omitempty"`
	Model          string `json:"model,omitempty"`
	RequestedModel string `json:"requested_model,omitempty"`
	Provider       string `json:"provider,omitempty"`
	EndUser        string `json:"end_user,omitempty"`

	Totals
	// Failed counts those of the requests that are not OK.
	Failed int64 `json:"failed"`
}
