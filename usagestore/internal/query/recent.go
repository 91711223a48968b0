package query

import (
	"context"
	"fmt"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

// recent lists the events that were written last, among those that a plan has summed. It goes
// back from the highest id that the sums have seen, which spares it the newer events of others.
func recent(ctx context.Context, tx database.Session, p *plan, keys []usagestore.KeyUsage, limit int64) ([]usagestore.RecentEvent, error) {
	d, f := p.dialect, p.query.Filter
	index, err := narrowIndex(ctx, tx, d, p.events, &f)
	if err != nil {
		return nil, err
	}
	if index == relation.NoIndex && f.APIKeyID != "" { // it has the rows of one key in the order of ids
		index = relation.KeyIndex
	}
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.APIKeyID
	}
	listed := listKeys(d, &f, names)
	where := append(p.events.Filter(&f, index), listed, fmt.Sprint("id <= ", p.lastID))

	events := []usagestore.RecentEvent{}
	clauses := fmt.Sprintf("%s ORDER BY id DESC LIMIT %d", relation.Where(where...), limit)
	return events, selectEvents(ctx, tx, d, record.RequiredColumns, clauses, func(e *entry) {
		events = append(events, report.InBrief(&e.Record))
	})
}
