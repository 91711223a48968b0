package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/relation"
)

// pageSize is the most events that are in memory at once.
const pageSize = 2000

// Snapshot runs fn on a snapshot of its own.
type Snapshot func(fn func(context.Context, database.Session) error) error

// Events gives yield the events that a clean filter selects, in its order, until that returns
// false. Each page is a short snapshot, and no connection is held while yield runs. Events that
// are written meanwhile are left out, so that a listing ends.
func Events(snapshot Snapshot, d *database.Dialect, f usagestore.Filter, yield func(usagestore.Event) bool) error {
	l := &listing{snapshot: snapshot, dialect: d, yield: yield, descending: f.NewestFirst, size: pageSize}
	if f.Limit > 0 && f.Limit < pageSize && f.Offset < pageSize {
		l.size = f.Limit + f.Offset + 1 // the last of a full page waits for the next
	}
	var bounds timeBounds
	err := snapshot(func(ctx context.Context, tx database.Session) (err error) {
		l.where = nil
		bounds, err = l.prepare(ctx, tx, new(f))
		return err
	})
	if err == nil {
		err = l.walk(bounds, d.OneWriter)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

var errEnough = errors.New("the caller wants no more events")

// listing pages along the index on created_at. That has no order among the rows of one instant,
// and on SQLite "12:00:01Z" sorts after "12:00:01.250000Z". So the instant or second that a page
// ends in is left out of it, and listed by itself.
type listing struct {
	snapshot   Snapshot
	dialect    *database.Dialect
	yield      func(usagestore.Event) bool
	descending bool
	size       int

	columns   record.Columns
	where     []string
	createdAt string // that column, with or without its index
	page      []entry
}

// timeBounds are conditions on created_at.
type timeBounds struct{ lower, upper string }

func (l *listing) prepare(ctx context.Context, tx database.Session, f *usagestore.Filter) (bounds timeBounds, err error) {
	events, columns, err := inspect(ctx, tx, l.dialect)
	if err != nil {
		return bounds, err
	}
	index, err := narrowIndex(ctx, tx, l.dialect, events, f)
	if err != nil {
		return bounds, err
	}
	index = cmp.Or(index, relation.TimeIndex)
	if needsKeyList(l.dialect, f) {
		keys, known, err := keysUnder(ctx, tx, l.dialect, f.Under)
		if err != nil {
			return bounds, err
		}
		if known {
			l.where = []string{listKeys(l.dialect, f, keys)}
		}
	}
	// The filter's own range gets no index, or a planner might take it instead of a page's bound.
	lower, upper := events.Range(f.Since, f.Until, relation.NoIndex)
	l.columns, l.createdAt = columns, events.Column("created_at", index)
	l.where = append(slices.Concat(l.where, events.Conditions(f, index)), lower, upper, l.dialect.Unindexed+"created_at IS NOT NULL")
	bounds.lower, bounds.upper = events.Range(f.Since, f.Until, index)

	var newest int64
	return bounds, tx.Query(ctx, "SELECT COALESCE(max(id), 0) FROM usage_events", nil, []any{&newest}, func() {
		l.where = append(l.where, fmt.Sprintf("%sid <= %d", l.dialect.Unindexed, newest))
	})
}

// walk lists the rows between two bounds. bySecond says that whole seconds may be out of place.
func (l *listing) walk(bounds timeBounds, bySecond bool) error {
	for {
		full, err := l.read(l.createdAt, bounds.lower, bounds.upper)
		if err != nil || !full {
			return cmp.Or(err, l.give(l.page))
		}
		first := l.page[len(l.page)-1].createdAt
		last := first
		if n := len(instant.Second); bySecond && len(first) > n && first <= first[:n]+"Z" {
			first, last = first[:n], first[:n]+"Z"
		}
		if err := l.give(slices.DeleteFunc(l.page, func(e entry) bool { return first <= e.createdAt && e.createdAt <= last })); err != nil {
			return err
		}

		parts := []func() error{func() error { return l.walkInstant(last) }}
		if first != last {
			parts = append(parts, func() error { return l.walk(timeBounds{l.compare(">=", first), l.compare("<", last)}, false) })
		}
		if l.descending {
			slices.Reverse(parts)
			bounds.upper = l.compare("<", first)
		} else {
			bounds.lower = l.compare(">", last)
		}
		for _, part := range parts {
			if err := part(); err != nil {
				return err
			}
		}
	}
}

func (l *listing) walkInstant(at string) error {
	for after := ""; ; {
		full, err := l.read("id", l.compare("=", at), after)
		if err := cmp.Or(err, l.give(l.page)); err != nil || !full {
			return err
		}
		after = fmt.Sprint("id > ", l.page[len(l.page)-1].ID)
		if l.descending {
			after = fmt.Sprint("id < ", l.page[len(l.page)-1].ID)
		}
	}
}

func (l *listing) compare(operator, createdAt string) string {
	return l.createdAt + " " + operator + " " + l.dialect.Quote(createdAt)
}

// read gets the next page, which is empty after an error.
func (l *listing) read(order string, conditions ...string) (full bool, err error) {
	order = strings.Replace(order, "created_at", "e.created_at", 1)
	if l.descending {
		order += " DESC"
	}
	clauses := fmt.Sprintf("%s ORDER BY %s LIMIT %d", relation.Where(slices.Concat(l.where, conditions)...), order, l.size)
	err = l.snapshot(func(ctx context.Context, tx database.Session) error {
		l.page = l.page[:0]
		return selectEvents(ctx, tx, l.dialect, l.columns, clauses, func(e *entry) { l.page = append(l.page, *e) })
	})
	if err != nil {
		l.page = nil
	}
	return len(l.page) == l.size, err
}

// give sorts a page, and yields it.
func (l *listing) give(page []entry) error {
	order := func(a, b entry) int {
		c := cmp.Or(strings.Compare(strings.TrimSuffix(a.createdAt, "Z"), strings.TrimSuffix(b.createdAt, "Z")), cmp.Compare(a.ID, b.ID))
		if l.descending {
			return -c
		}
		return c
	}
	if !slices.IsSortedFunc(page, order) {
		slices.SortFunc(page, order)
	}
	for i := range page {
		if !l.yield(page[i].Event) {
			return errEnough
		}
	}
	return nil
}
