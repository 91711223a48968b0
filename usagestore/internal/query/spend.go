package query

import (
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
)

// Scope is the events that count against a budget: those under a key id, from a time on.
type Scope struct {
	Under string
	Since time.Time // zero: all
	// ByModel splits them by their requested model.
	ByModel bool
}

// Spend sums the tokens and costs of some scopes in a single statement, which can share a round
// trip with others. It is planned for a state of the rollups that was read earlier, and checks it.
type Spend struct {
	plans []*plan
	parts []part
	guard string

	row      relation.Row
	outdated bool
}

var (
	spendShape = relation.Shape{Names: []usagestore.Dimension{usagestore.ByRequestedModel}}
	spendSlots = report.SlotsOf("total_tokens", "cost_total_usd")
)

const outdatedTag = -1

// NewSpend plans for up to 50 scopes. It fails with [usagestore.ErrPruned] if this role cannot
// see all of one.
func NewSpend(d *database.Dialect, state *rollup.State, scopes []Scope) (*Spend, error) {
	s := &Spend{guard: "SELECT " + spendShape.Constant(outdatedTag) + " WHERE " + state.Outdated(d)}
	for _, scope := range scopes {
		q := usagestore.Query{Filter: usagestore.Filter{Under: scope.Under, Since: scope.Since}}
		if scope.ByModel {
			q.By = spendShape.Names
		}
		q, err := report.CleanQuery(q)
		if err != nil {
			return nil, err
		}
		p := &plan{
			dialect: d, state: state, events: relation.Events(d), query: q, shape: spendShape, firstTag: len(s.parts),
			outputs: []output{{report.NewSummary(q), q.By, spendSlots}},
		}
		if err := p.build(true); err != nil {
			return nil, err
		}
		s.plans, s.parts = append(s.plans, p), append(s.parts, p.parts...)
	}
	return s, nil
}

// Statement returns the query. It has no parameters.
func (s *Spend) Statement() string {
	return strings.TrimPrefix(union(s.parts)+" UNION ALL "+s.guard, " UNION ALL ")
}

// Dest returns where the columns of its rows are scanned to. They are bigints, but for one text.
func (s *Spend) Dest() []any { return spendShape.Dest(&s.row) }

// Take adds the row that has been scanned.
func (s *Spend) Take() {
	if s.row.Tag == outdatedTag {
		s.outdated = true
	} else {
		s.parts[s.row.Tag].take(&s.row)
	}
}

// Groups returns those of each scope, with their requests, tokens and costs. If ok is false, read
// the state again and plan anew, or call [Summarize].
func (s *Spend) Groups() (groups [][]usagestore.Group, ok bool) {
	for _, p := range s.plans {
		if s.outdated || p.undated {
			return nil, false
		}
		groups = append(groups, p.outputs[0].Groups())
	}
	return groups, true
}
