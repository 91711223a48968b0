package query

import (
	"context"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
	"github.com/tollgate/tollgate/usagestore/internal/report"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
)

// Summarize answers a clean query from a snapshot.
func Summarize(ctx context.Context, tx database.Session, d *database.Dialect, q usagestore.Query) ([]usagestore.Group, error) {
	var summary *report.Summary
	_, err := sum(ctx, tx, d, q, func() []output {
		summary = report.NewSummary(q)
		return []output{{Summary: summary, By: q.By}}
	})
	if err != nil {
		return nil, err
	}
	return summary.Groups(), nil
}

// Report answers a filter from a snapshot. clean is the same filter, cleaned.
func Report(ctx context.Context, tx database.Session, d *database.Dialect, filter, clean usagestore.Filter) (usagestore.Report, error) {
	by := []usagestore.Dimension{usagestore.ByKey, usagestore.ByModel}
	var builder report.Builder
	p, err := sum(ctx, tx, d, usagestore.Query{Filter: clean, By: by}, func() []output {
		builder = report.NewBuilder()
		return []output{{builder.ByModel, by[1:], report.TotalsSlots}, {builder.ByKey, by[:1], report.UsageSlots}}
	})
	if err != nil {
		return usagestore.Report{}, err
	}
	result := builder.Report(filter)
	if limit := min(int64(report.RecentLimit(clean)), p.unpruned); limit > 0 {
		result.Recent, err = recent(ctx, tx, p, result.ByKey, limit)
	}
	return result, err
}

// sum fills the outputs that it gets, and may ask for empty ones a second time.
func sum(ctx context.Context, tx database.Session, d *database.Dialect, q usagestore.Query, outputs func() []output) (*plan, error) {
	state, err := rollup.ReadState(ctx, tx, d)
	if err != nil {
		return nil, err
	}
	events := relation.Events(d)
	if q.EndUser != "" || slices.Contains(q.By, usagestore.ByEndUser) {
		if events, _, err = inspect(ctx, tx, d); err != nil {
			return nil, err
		}
	}
	for mayUseRollups := true; ; mayUseRollups = false {
		p := &plan{dialect: d, state: state, events: events, query: q, outputs: outputs(), shape: relation.Shape{Names: q.By}}
		err := p.build(mayUseRollups)
		if err == nil {
			err = p.run(ctx, tx)
		}
		if err != nil || !p.undated {
			return p, err
		}
	}
}

const partsPerStatement = 100 // SQLite takes 500

func (p *plan) run(ctx context.Context, tx database.Session) error {
	var row relation.Row
	for parts := range slices.Chunk(p.parts, partsPerStatement) {
		if err := tx.Query(ctx, union(parts), nil, p.shape.Dest(&row), func() { p.parts[row.Tag].take(&row) }); err != nil {
			return err
		}
	}
	return nil
}

func union(parts []part) string {
	statements := make([]string, len(parts))
	for i, part := range parts {
		statements[i] = part.statement
	}
	return strings.Join(statements, " UNION ALL ")
}
