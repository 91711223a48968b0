package relation

import (
	"fmt"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// Index is the column whose index a statement on the events is to use, where the planner
// cannot choose well.
type Index string

// The indexes. With NoIndex a statement goes by id.
const (
	NoIndex      Index = ""
	RequestIndex Index = "request_id"
	KeyIndex     Index = "api_key_id"
	ModelIndex   Index = "model"
	TimeIndex    Index = "created_at"
)

// Column returns the name of a column, in a form that uses its index only if that is index.
func (r Relation) Column(name string, index Index) string {
	if name == string(index) {
		return name
	}
	return r.dialect.Unindexed + name
}

// Conditions returns those of a clean filter, but for its time range.
func (r Relation) Conditions(f *usagestore.Filter, index Index) (terms []string) {
	equals := func(name, value string) string { return r.Column(name, index) + " = " + r.dialect.Quote(value) }
	for _, c := range [...]struct{ name, value string }{
		{"api_key_id", f.APIKeyID}, {"model", f.Model}, {"requested_model", f.RequestedModel},
		{"provider", f.Provider}, {r.column(usagestore.ByEndUser), f.EndUser}, {"request_id", f.RequestID},
	} {
		if c.value != "" {
			terms = append(terms, equals(c.name, c.value))
		}
	}
	if f.Under != "" {
		terms = append(terms, fmt.Sprintf("(%s OR %s)", equals("api_key_id", f.Under), r.dialect.Below(r.Column("api_key_id", index), f.Under)))
	}
	if f.EitherModel != "" {
		terms = append(terms, fmt.Sprintf("(%s OR %s)", equals("model", f.EitherModel), equals("requested_model", f.EitherModel)))
	}

	succeeded := "ok"
	if r.summed {
		succeeded = "ok = 1"
	}
	switch f.Outcome {
	case usagestore.Succeeded:
		terms = append(terms, succeeded)
	case usagestore.Failed:
		terms = append(terms, "("+succeeded+") IS NOT TRUE")
	default:
	}
	return terms
}

// Range returns the conditions for since <= created_at < until. That of a zero time is empty.
func (r Relation) Range(since, until time.Time, index Index) (lower, upper string) {
	if !since.IsZero() {
		lower = r.dialect.Since(r.Column("created_at", index), since)
	}
	if !until.IsZero() {
		upper = r.dialect.Until(r.Column("created_at", index), until)
	}
	return lower, upper
}

// Filter returns all the conditions of a clean filter on the events.
func (r Relation) Filter(f *usagestore.Filter, index Index) []string {
	lower, upper := r.Range(f.Since, f.Until, index)
	return append(r.Conditions(f, index), lower, upper)
}

// Billed returns the condition that a row has tokens or a cost.
func (r Relation) Billed() string {
	if r.summed {
		return "(total_tokens <> 0 OR cost_total_usd_milli <> 0 OR cost_total_usd_pico <> 0)"
	}
	return "(total_tokens <> 0 OR cost_total_usd <> 0)"
}
