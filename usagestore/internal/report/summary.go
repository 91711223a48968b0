// Package report adds usage up in memory, and puts the results in order. Its input is single
// events, or sums that a database has made.
package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/usagestore"
)

// Names are the values of an event's dimensions.
type Names struct {
	Key, Model, RequestedModel, Provider, EndUser string
}

// NamesOf returns those of e.
func NamesOf(e *usagestore.Event) Names {
	return Names{e.APIKeyID, e.Model, e.RequestedModel, e.Provider, e.EndUser}
}

// Field returns the name of a dimension.
func (n *Names) Field(d usagestore.Dimension) *string {
	switch d {
	case usagestore.ByKey:
		return &n.Key
	case usagestore.ByModel:
		return &n.Model
	case usagestore.ByRequestedModel:
		return &n.RequestedModel
	case usagestore.ByProvider:
		return &n.Provider
	default:
		return &n.EndUser
	}
}

// Summary gathers the groups of a query. It does not apply the query's filter.
type Summary struct {
	query  usagestore.Query
	groups map[groupKey]*Sums

	start, end time.Time // the period that was last asked for, as the next one usually is
}

type groupKey struct {
	start int64
	names Names
}

// NewSummary returns an empty summary for a clean query.
func NewSummary(query usagestore.Query) *Summary {
	return &Summary{query: query, groups: map[groupKey]*Sums{}}
}

// Add takes the sums of some events that have the same names, and lie in the same period as at.
func (s *Summary) Add(at time.Time, names *Names, part *Sums) {
	var key groupKey
	if s.query.Step != "" {
		if at.Before(s.start) || !at.Before(s.end) {
			s.start, s.end = s.query.Step.Period(at, s.query.Zone)
		}
		key.start = s.start.Unix()
	}
	for _, d := range s.query.By {
		*key.names.Field(d) = *names.Field(d)
	}
	if s.query.Depth > 0 {
		key.names.Key = keytree.Cut(key.names.Key, s.query.Depth)
	}
	if sums, ok := s.groups[key]; ok {
		sums.Add(part)
	} else {
		s.groups[key] = new(*part)
	}
}

// Total returns the sums over all groups.
func (s *Summary) Total() (total Sums) {
	for _, sums := range s.groups {
		total.Add(sums)
	}
	return total
}

// Groups returns those that have events, in the order of [usagestore.Reader].
func (s *Summary) Groups() []usagestore.Group {
	groups := make([]usagestore.Group, 0, len(s.groups))
	for key, sums := range s.groups {
		n := key.names
		groups = append(groups, usagestore.Group{
			APIKeyID: n.Key, Model: n.Model, RequestedModel: n.RequestedModel, Provider: n.Provider, EndUser: n.EndUser, Failed: sums[Failures],
		})
		g := &groups[len(groups)-1]
		sums.setTotals(&g.Totals)
		// Its events have been deleted. The other sums prove nothing, since a query that does not
		// need them reads them from some of its sources only.
		if g.Requests == 0 && g.TotalTokens == 0 && g.TotalCostUSD == 0 {
			groups = groups[:len(groups)-1]
			continue
		}
		if s.query.Step != "" {
			g.Start = time.Unix(key.start, 0).In(cmp.Or(s.query.Zone, time.UTC))
		}
	}
	return sorted(groups)
}

// sorted orders pointers, since a group is too large to move about cheaply.
func sorted(groups []usagestore.Group) []usagestore.Group {
	order := make([]*usagestore.Group, len(groups))
	for i := range groups {
		order[i] = &groups[i]
	}
	slices.SortFunc(order, func(a, b *usagestore.Group) int {
		if c := cmp.Or(a.Start.Compare(b.Start), cmp.Compare(b.TotalCostUSD, a.TotalCostUSD), cmp.Compare(b.Requests, a.Requests)); c != 0 {
			return c
		}
		return cmp.Or(cmp.Compare(a.APIKeyID, b.APIKeyID), cmp.Compare(a.Model, b.Model), cmp.Compare(a.RequestedModel, b.RequestedModel),
			cmp.Compare(a.Provider, b.Provider), cmp.Compare(a.EndUser, b.EndUser))
	})
	result := make([]usagestore.Group, len(order))
	for i, g := range order {
		result[i] = *g
	}
	return result
}
