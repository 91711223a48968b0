package rollup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

// MarkPruned takes records that a search under rule has not found in the table, and sets the
// Pruned of those that may have been there. It must follow the search, since a prune moves the
// horizon when it deletes.
func MarkPruned(ctx context.Context, tx database.Session, d *database.Dialect, records []*record.Record, rule record.Rule) error {
	const clockSkew = time.Hour
	old := before(records, time.Unix(Day.Floor(time.Now().Add(clockSkew).Unix()), 0)) // today is never pruned
	if len(old) == 0 {
		return nil
	}
	state, err := readState(ctx, tx, d)
	if old = before(old, state.PrunedBefore); err != nil || len(old) == 0 {
		return err
	}
	// The event of a request for which only an estimate is at hand may have any later time.
	if rule == record.SameRequest || !state.Setup.Has(database.ReadsPruned) {
		for _, r := range old {
			r.Pruned = true
		}
		return nil
	}

	// An event is new if nothing of its key and model was pruned from its quarter hour, as after an outage.
	wanted := make([]string, len(old))
	for i, r := range old {
		e := &r.Event
		wanted[i] = fmt.Sprintf("(%d, %d, %d, %s, %s)", i, OwnDepth(e.APIKeyID), Quarter.Floor(e.CreatedAt.Unix()), d.Quote(e.APIKeyID), d.Quote(e.Model))
	}
	match := fmt.Sprintf("span = %d AND depth = column2 AND bucket = column3 AND api_key_id = column4 AND model = column5", Quarter)
	query := fmt.Sprintf("SELECT column1 FROM (VALUES %s) AS wanted %s", strings.Join(wanted, ","), d.Probe(string(Pruned), match))
	var i int
	return tx.Query(ctx, query, nil, []any{&i}, func() { old[i].Pruned = true })
}

// before returns the records that are older than t, and that can be repeats at all.
func before(records []*record.Record, t time.Time) []*record.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r *record.Record) bool { return r.Event.RequestID == "" || !r.Event.CreatedAt.Before(t) })
}
