package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
)

// Spend sums the tokens and costs of many queries, in statements that can share a round trip with
// others. A query may have Under, Since and Until, and be grouped by the requested model. Those that
// differ only in a key id of the same depth share one plan, so a further key costs a few lookups.
//
// It is planned for a state of the rollups that was read earlier, and checks that state.
type Spend struct {
	queries []usagestore.Query
	plans   map[window]*plan
	parts   []part
	row     relation.Row
	// outdated means that the state has changed.
	outdated bool
}

type window struct {
	since, until time.Time
	depth        int
	byModel      bool
}

func windowOf(f *usagestore.Query) window {
	w := window{since: f.Since.UTC(), until: f.Until.UTC(), byModel: len(f.By) > 0}
	if f.Under != "" {
		w.depth = keytree.Depth(f.Under)
	}
	return w
}

var (
	spendShape = relation.Shape{Names: []usagestore.Dimension{usagestore.ByKey, usagestore.ByRequestedModel}}
	spendSlots = report.SlotsOf("total_tokens", "cost_total_usd")
)

// NewSpend plans for clean queries. It fails with [usagestore.ErrPruned] if this role cannot see
// all of one.
func NewSpend(d *database.Dialect, state *rollup.State, queries []usagestore.Query, mayUseRollups bool) (*Spend, error) {
	s := &Spend{queries: queries, plans: map[window]*plan{}}
	roots := map[window][]string{}
	for i := range queries {
		w := windowOf(&queries[i])
		roots[w] = append(roots[w], queries[i].Under)
	}
	for w, keys := range roots {
		q := usagestore.Query{Filter: usagestore.Filter{Since: w.since, Until: w.until}}
		p := &plan{dialect: d, state: withMonths(state, w), events: relation.Events(d), shape: spendShape, firstTag: len(s.parts)}
		if w.byModel {
			// A client can make up any number of models, but no upstream bills for them.
			q.By, p.billedOnly = []usagestore.Dimension{usagestore.ByRequestedModel}, true
		}
		if keys = slices.Compact(slices.Sorted(slices.Values(keys))); len(keys) == 1 {
			q.Under = keys[0]
		} else {
			q.By, q.Depth, p.roots = append([]usagestore.Dimension{usagestore.ByKey}, q.By...), w.depth, keys
		}
		p.query, p.outputs = q, []output{{report.NewSummary(q), q.By, spendSlots}}
		if err := p.build(mayUseRollups); err != nil {
			return nil, err
		}
		s.plans[w], s.parts = p, append(s.parts, p.parts...)
	}
	guard := "SELECT " + spendShape.Constant(int64(len(s.parts))) + " WHERE " + state.Outdated(d)
	s.parts = append(s.parts, part{guard, func(*relation.Row) { s.outdated = true }})
	return s, nil
}

// withMonths adds those of a window, which may have had their first event since state was read.
func withMonths(state *rollup.State, w window) *rollup.State {
	if w.until.IsZero() {
		return state
	}
	months := slices.Clone(state.Months[rollup.Live])
	for month := rollup.Month.Floor(w.since.Unix()); month < w.until.Unix(); month = rollup.Month.Next(month) {
		months = append(months, month)
	}
	slices.Sort(months)
	widened := *state
	widened.Months = maps.Clone(state.Months)
	widened.Months[rollup.Live] = slices.Compact(months)
	return &widened
}

// Statements returns the queries, which must be run on one snapshot.
func (s *Spend) Statements() (statements []database.Statement) {
	for parts := range slices.Chunk(s.parts, partsPerStatement) {
		statements = append(statements, database.Statement{
			SQL: union(parts), Dest: spendShape.Dest(&s.row), Each: func() { s.parts[s.row.Tag].take(&s.row) },
		})
	}
	return statements
}

// Groups returns those of each query, with their tokens and costs.
// If ok is false, plan again for the current state or, if that was it, without the rollups.
func (s *Spend) Groups() (groups [][]usagestore.Group, ok bool) {
	byRoot := map[window]map[string][]usagestore.Group{}
	for w, p := range s.plans {
		if s.outdated || p.undated {
			return nil, false
		}
		byRoot[w] = map[string][]usagestore.Group{}
		for _, group := range p.outputs[0].Groups() {
			root := cmp.Or(p.query.Under, group.APIKeyID)
			byRoot[w][root] = append(byRoot[w][root], group)
		}
	}
	for i := range s.queries {
		groups = append(groups, byRoot[windowOf(&s.queries[i])][s.queries[i].Under])
	}
	return groups, true
}

// nearRoots returns a condition that every key id under one of the plan's roots meets, and few
// others do. Its cost does not grow with their number.
func (p *plan) nearRoots() string {
	type length struct{ bytes, characters int } // a database may count either
	quoted := map[length][]string{}
	for _, root := range p.roots {
		l := length{len(root), utf8.RuneCountInString(root)}
		quoted[l] = append(quoted[l], p.dialect.Quote(root))
	}
	var terms []string
	for _, roots := range quoted {
		terms = append(terms, fmt.Sprintf("substr(api_key_id, 1, length(%s)) IN (%s)", roots[0], strings.Join(roots, ", ")))
	}
	if terms == nil {
		return ""
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

// probeRoots returns a join like that of [database.Dialect.Probe], which looks each cell up for
// each of the plan's roots.
func (p *plan) probeRoots(table rollup.Table, match string) string {
	var ranges []string
	add := func(from, to string) { ranges = append(ranges, "("+p.dialect.Quote(from)+", "+p.dialect.Quote(to)+")") }
	for _, root := range p.roots {
		add(root, root+"\x01")
		if len(rollup.Depths(root, 0)) == 1 { // it lies too deep to have a row for all keys below it
			add(keytree.Below(root))
		}
	}
	return "CROSS JOIN (SELECT column1 AS first_key, column2 AS end_key FROM (VALUES " + strings.Join(ranges, ", ") + ") AS bounds) AS roots " +
		p.dialect.Probe(string(table), match+" AND api_key_id >= first_key AND api_key_id < end_key")
}
