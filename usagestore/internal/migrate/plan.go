package migrate

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// largeTable is the number of rows from which building an index under the table's lock
// would block writers for longer than a moment.
const largeTable = 20_000

// apply passes to exec each statement that has something left to do. Even with IF NOT
// EXISTS, the others would lock the table and demand its ownership.
//
// It leaves the optional columns out, and returns the indexes that must be built without
// a lock.
func (s script) apply(ctx context.Context, tx database.Session, d *database.Dialect, exec execFunc) (later []database.Index, err error) {
	relations, err := list(ctx, tx, d.ListRelations)
	if err != nil {
		return nil, err
	}
	for _, table := range s.tables {
		if _, exists := relations[table.relation]; exists {
			continue
		}
		if err := exec(ctx, table.text); err != nil {
			return nil, err
		}
	}

	columns, err := list(ctx, tx, d.ListColumns)
	if err != nil {
		return nil, err
	}
	if err := addColumns(ctx, columns, d, false, exec); err != nil {
		return nil, err
	}

	// Asked only if an index is missing, since it needs a right and a lock on the table.
	large := sync.OnceValues(func() (large bool, err error) {
		query := fmt.Sprintf("SELECT 1 FROM usage_events LIMIT 1 OFFSET %d", largeTable)
		err = tx.Query(ctx, query, nil, []any{new(int)}, func() { large = true })
		return large, err
	})
	for _, statement := range s.rest {
		usable, exists := relations[statement.relation]
		_, hasColumn := columns[statement.column]
		if usable || hasColumn {
			continue
		}
		postpone := statement.index != nil && exists
		if statement.index != nil && !exists {
			postpone, err = large()
			if err != nil {
				return nil, err
			}
		}
		if postpone {
			later = append(later, *statement.index)
		} else if err := exec(ctx, statement.text); err != nil {
			return nil, err
		}
	}
	return later, nil
}

type execFunc func(ctx context.Context, statement string) error

// catalog is the result of one of a dialect's lists, by name in lower case.
type catalog map[string]bool

func list(ctx context.Context, tx database.Session, query string) (catalog, error) {
	entries := catalog{}
	var name string
	var usable bool
	return entries, tx.Query(ctx, query, nil, []any{&name, &usable}, func() { entries[strings.ToLower(name)] = usable })
}

// addColumns adds the optional columns that the table lacks, or else the required ones.
func addColumns(ctx context.Context, present catalog, d *database.Dialect, optional bool, exec execFunc) error {
	if len(present) == 0 {
		return nil // there is no such table, or the script does not make it with CREATE TABLE
	}
	for _, c := range record.AllColumns.Columns {
		if _, exists := present[c.Name]; exists || c.Optional != optional {
			continue
		}
		definition := d.ColumnTypes[c.Kind]
		if c.NotNull && c.Kind != column.Time {
			definition += " NOT NULL DEFAULT '0'"
		}
		if err := exec(ctx, fmt.Sprintf("ALTER TABLE usage_events ADD COLUMN %s %s", c.Name, definition)); err != nil {
			return err
		}
	}
	return nil
}

// writable returns the columns that an insert can name.
func writable(present catalog) record.Columns {
	return record.AllColumns.Without(func(c column.Column) bool { return c.Optional && !present[c.Name] })
}

// faultOf returns why no insert can succeed on a table with these columns, or nil.
func faultOf(present catalog) error {
	unusable := func(text string) error { return &database.Error{Class: database.TableUnusable, Text: text} }
	if len(present) == 0 {
		return unusable("there is no table usage_events")
	}
	for _, c := range record.AllColumns.Columns {
		allowed, exists := present[c.Name]
		switch {
		case c.Optional:
		case !exists:
			return unusable("the table usage_events lacks the column " + c.Name)
		case !allowed:
			return unusable("permission denied: this role may not insert into usage_events (" + c.Name + ")")
		}
	}
	if allowed, exists := present["id"]; exists && !allowed {
		return unusable("permission denied: this role may not use the sequence of usage_events.id")
	}
	return nil
}
