package dashboard

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/usagestore"
)

// split is a dimension by which usage is broken down. Its name is also that of the parameter which
// selects one of its parts.
type split struct {
	usagestore.Dimension
	Label string
	of    func(*group) string
}

var (
	byKey      = &split{usagestore.ByKey, "Key", func(g *group) string { return g.APIKeyID }}
	byModel    = &split{usagestore.ByModel, "Model", func(g *group) string { return g.Model }}
	byProvider = &split{usagestore.ByProvider, "Provider", func(g *group) string { return g.Provider }}
	splits     = []*split{byKey, byModel, byProvider}
)

// breakdown is the usage of a view in parts, the largest first.
type breakdown struct {
	*split
	parts []group
}

// breakDown splits as the view asks: by default into the keys one level down or, where there are
// none, by model.
func (h *handler) breakDown(ctx context.Context, v *view, m *measure) (b breakdown, err error) {
	name := v.Param("by")
	i := slices.IndexFunc(splits, func(s *split) bool { return strings.EqualFold(s.Label, cmp.Or(name, "key")) })
	if i < 0 {
		return b, invalid("Usage is split by key, model or provider, and not by %q.", name)
	}
	b.split = splits[i]
	b.parts, err = h.Usage.Summarize(ctx, b.query(v, ""))
	if err == nil && name == "" && len(b.parts) == 1 && b.parts[0].APIKeyID == v.Key {
		b.split = byModel
		b.parts, err = h.Usage.Summarize(ctx, b.query(v, ""))
	}
	if m != &measures[0] { // they come sorted by cost
		slices.SortStableFunc(b.parts, func(x, y group) int { return cmp.Compare(m.of(&y), m.of(&x)) })
	}
	return b, err
}

func (s *split) query(v *view, step usagestore.Step) usagestore.Query {
	q := usagestore.Query{Filter: v.filter(), By: []usagestore.Dimension{s.Dimension}, Step: step, Zone: v.Zone}
	if s == byKey {
		if q.Depth = 1; v.Key != "" {
			q.Depth += keytree.Depth(v.Key)
		}
	}
	return q
}

// label names a part for people.
func (s *split) label(v *view, name string) string {
	switch {
	case name == "":
		return "(no " + string(s.Dimension) + ")"
	case s != byKey:
		return name
	case name == v.Key:
		return lastSegment(name) + " (itself)"
	default:
		return lastSegment(name)
	}
}

// link leads down into a part, if there is more to see of it.
func (s *split) link(v *view, name string) string {
	switch {
	case name == "", s == byKey && name == v.Key, name == v.Param(string(s.Dimension)):
		return ""
	case s == byProvider:
		return v.With("provider", name, "by", "model")
	default:
		return v.With(string(s.Dimension), name, "by", "")
	}
}

// narrow makes a filter select one part, which has a name.
func (s *split) narrow(f *usagestore.Filter, name string) {
	switch {
	case s == byModel:
		f.Model = name
	case s == byProvider:
		f.Provider = name
	case name == f.Under:
		f.APIKeyID = name
	default:
		f.Under = name
	}
}

const (
	// maxSeries is how many parts have a color of their own in a chart.
	maxSeries = 6
	// maxPartsAtOnce is how many parts a chart asks for in one query. Of more, it asks for the largest one by one.
	maxPartsAtOnce = 20
)

// overTime returns the sums by period: of everything, and of each of the largest parts.
func (h *handler) overTime(ctx context.Context, v *view, b breakdown, by step) (all []group, largest [][]group, err error) {
	largest = make([][]group, min(len(b.parts), maxSeries))
	if len(b.parts) <= maxPartsAtOnce {
		all, err = h.Usage.Summarize(ctx, b.query(v, by.Step))
		for _, g := range all {
			if i := slices.IndexFunc(b.parts[:len(largest)], func(part group) bool { return b.of(&part) == b.of(&g) }); i >= 0 {
				largest[i] = append(largest[i], g)
			}
		}
		return all, largest, err
	}

	// The first is everything. No filter selects a part without a name, so that counts among the others.
	results, failures := make([][]group, 1+len(largest)), make([]error, 1+len(largest))
	turns := make(chan struct{}, 2) // which leaves a dbi.Reader its third connection
	var queries sync.WaitGroup
	for i := range results {
		q := usagestore.Query{Filter: v.filter(), Step: by.Step, Zone: v.Zone}
		if i > 0 {
			name := b.of(&b.parts[i-1])
			if name == "" {
				continue
			}
			b.narrow(&q.Filter, name)
		}
		turns <- struct{}{}
		queries.Go(func() {
			results[i], failures[i] = h.Usage.Summarize(ctx, q)
			<-turns
		})
	}
	queries.Wait()
	return results[0], results[1:], errors.Join(failures...)
}
