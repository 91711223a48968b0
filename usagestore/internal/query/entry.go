package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
)

// entry is a row of usage_events.
type entry struct {
	record.Record
	createdAt string // as the database compares it
}

// inspect returns usage_events with those of the optional columns that it has.
func inspect(ctx context.Context, tx database.Session, d *database.Dialect) (relation.Relation, record.Columns, error) {
	present := map[string]bool{}
	var name string
	err := tx.Query(ctx, d.ListColumns, nil, []any{&name, new(bool)}, func() { present[strings.ToLower(name)] = true })
	events := relation.Events(d)
	events.NoEndUser = !present["end_user"]
	return events, record.AllColumns.Without(func(c column.Column) bool { return c.Optional && !present[c.Name] }), err
}

// selectEvents gives each the rows that clauses select. It must copy what it keeps.
func selectEvents(ctx context.Context, tx database.Session, d *database.Dialect, columns record.Columns, clauses string, each func(*entry)) error {
	var e entry
	selected, dest := []string{"id"}, []any{&e.ID}
	for i, c := range columns.Columns {
		into := columns.Address(&e.Event, i)
		value := fmt.Sprintf("CAST(%s AS %s)", c.Name, d.ColumnTypes[c.Kind])
		switch {
		case c.Kind == column.Time:
			value, into = "COALESCE("+d.CreatedAtText+", '')", &e.createdAt
		case c.Kind == column.Text:
			value = "COALESCE(" + value + ", '')"
		case c.Kind == column.Bool:
			value = c.Name + " IS TRUE"
		case !c.Pointer:
			value = "COALESCE(" + value + ", 0)"
		}
		selected, dest = append(selected, value), append(dest, into)
	}
	// The alias keeps ORDER BY from taking a result for the column that it is named after.
	query := fmt.Sprintf("SELECT %s FROM usage_events AS e%s", strings.Join(selected, ", "), clauses)
	return tx.Query(ctx, query, nil, dest, func() {
		e.Event.CreatedAt, _ = instant.Parse(e.createdAt) // zero, if another program wrote something else
		each(&e)
	})
}
