package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

// recent lists the events that were written last, among those that a plan has summed. It goes
// back from the highest id that the sums have seen, which spares it the newer events of others.
func recent(ctx context.Context, tx database.Session, p *plan, keys []usagestore.KeyUsage, limit int64) ([]usagestore.RecentEvent, error) {
	d, f := p.dialect, &p.query.Filter
	index, err := narrowIndex(ctx, tx, d, p.events, f)
	if err != nil {
		return nil, err
	}
	if index == relation.NoIndex && f.APIKeyID != "" { // it has the rows of one key in the order of ids
		index = relation.KeyIndex
	}
	where := append(p.events.Filter(f, index), fmt.Sprint("id <= ", p.lastID))

	// An index in a language's collation cannot find the keys below another, but it can find a list.
	const fewKeys = 200
	if f.Under != "" && len(keys) <= fewKeys && d.Unindexed == "" {
		names := make([]string, len(keys))
		for i, key := range keys {
			names[i] = d.Quote(key.APIKeyID)
		}
		where = append(where, "api_key_id IN ("+strings.Join(names, ", ")+")")
	}

	events := []usagestore.RecentEvent{}
	clauses := fmt.Sprintf("%s ORDER BY id DESC LIMIT %d", relation.Where(where...), limit)
	return events, selectEvents(ctx, tx, d, record.RequiredColumns, clauses, func(e *entry) {
		events = append(events, report.InBrief(&e.Record))
	})
}

// narrowIndex returns an index that leaves few enough of a filter's events to sort, if there is
// one and the planner cannot tell. It tries each for a moment.
func narrowIndex(ctx context.Context, tx database.Session, d *database.Dialect, events relation.Relation, f *usagestore.Filter) (relation.Index, error) {
	const few = 10_000
	if f.RequestID != "" || d.Unindexed == "" {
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
