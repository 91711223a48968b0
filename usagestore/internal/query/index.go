package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
)

// This file helps the planners to find a few events among millions.

// narrowIndex returns an index that leaves few enough of a filter's events to sort, if there is
// one and the planner cannot tell. It tries each for a moment.
func narrowIndex(ctx context.Context, tx database.Session, d *database.Dialect, events relation.Relation, f *usagestore.Filter) (relation.Index, error) {
	const few = 10_000
	switch {
	case d.HasStatistics:
		return relation.NoIndex, nil
	case f.RequestID != "":
		return relation.RequestIndex, nil
	}
	for _, c := range []struct {
		index  relation.Index
		filter usagestore.Filter
	}{
		{relation.KeyIndex, usagestore.Filter{APIKeyID: f.APIKeyID, Under: f.Under}},
		{relation.TimeIndex, usagestore.Filter{Since: f.Since, Until: f.Until}},
		{relation.ModelIndex, usagestore.Filter{Model: f.Model}},
	} {
		where, wide := relation.Where(events.Filter(&c.filter, c.index)...), false
		if where == "" {
			continue
		}
		err := tx.Query(ctx, fmt.Sprintf("SELECT 1 FROM usage_events%s LIMIT 1 OFFSET %d", where, few), nil, []any{new(int)}, func() { wide = true })
		if err != nil || !wide {
			return c.index, err
		}
	}
	return relation.NoIndex, nil
}

// needsKeyList reports whether the index on key ids may be in a language's collation. It then
// cannot find the keys below another, but it can find a list of them.
func needsKeyList(d *database.Dialect, f *usagestore.Filter) bool {
	return f.Under != "" && d.HasStatistics
}

// listKeys replaces the Under of f by the condition that it returns, if that helps. keys are all
// that have events under it.
func listKeys(d *database.Dialect, f *usagestore.Filter, keys []string) (condition string) {
	const few = 200
	if !needsKeyList(d, f) || len(keys) > few {
		return ""
	}
	quoted := []string{d.Quote(f.Under)}
	for _, key := range keys {
		quoted = append(quoted, d.Quote(key))
	}
	f.Under = ""
	return "api_key_id IN (" + strings.Join(quoted, ", ") + ")"
}

// keysUnder returns the key ids that have events under one, if the rollups can tell.
func keysUnder(ctx context.Context, tx database.Session, d *database.Dialect, under string) (keys []string, known bool, err error) {
	state, err := rollup.ReadState(ctx, tx, d)
	if err != nil || !state.Usable() || !state.CoversAllTimes() {
		return nil, false, err
	}
	q := usagestore.Query{Filter: usagestore.Filter{Under: under}, By: []usagestore.Dimension{usagestore.ByKey}}
	summary := report.NewSummary(q)
	p := &plan{dialect: d, state: state, events: relation.Events(d), query: q, outputs: []output{{summary, q.By, report.SlotsOf()}}, shape: relation.Shape{Names: q.By}}
	p.addRollups()
	err = p.run(ctx, tx)
	for _, group := range summary.Groups() {
		keys = append(keys, group.APIKeyID)
	}
	return keys, err == nil, err
}
