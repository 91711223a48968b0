// Package commit is the one way from a record to a row: behind the breaker, on a prepared
// table, within the timeout, and with one retry that cannot write twice.
package commit

import (
	"context"
	"slices"
	"time"

	"github.com/tollgate/tollgate/usagestore/internal/breaker"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/migrate"
	"github.com/tollgate/tollgate/usagestore/internal/record"
	"github.com/tollgate/tollgate/usagestore/internal/rollup"
)

// Committer has no state of its own, and is safe for concurrent use.
type Committer struct {
	DB      database.Writer
	Schema  *migrate.Migrator
	Breaker *breaker.Breaker
	Timeout time.Duration
}

// Write commits records that are in no table. It marks each one as written, or sets its
// error. While the breaker is open it fails at once.
func (c *Committer) Write(records []*record.Record) {
	c.bisect(context.Background(), records, record.NoRepeats, true)
}

// Replay is Write for records that may be in the table, and returns the number of rows
// that it added. It tries the database even if the breaker is open.
func (c *Committer) Replay(ctx context.Context, records []*record.Record, rule record.Rule) int {
	return c.bisect(ctx, records, rule, false)
}

var errPruned = &database.Error{
	Class: database.RowRefused,
	Text:  "the event is older than the pruned horizon, and may be in the sums already; if it is not, store it again with Store",
}

// bisect commits what it can. When a row is refused, it halves the batch until that row
// is alone.
func (c *Committer) bisect(ctx context.Context, records []*record.Record, rule record.Rule, live bool) int {
	if len(records) == 0 {
		return 0
	}
	added, err := c.commit(ctx, records, rule, live)
	if err == nil {
		for _, r := range records {
			if r.Pruned {
				r.Err = errPruned
			} else {
				r.State, r.Err = record.Written, nil
			}
		}
		return added
	}

	failure := database.Describe(err)
	if failure.Class != database.RowRefused || len(records) == 1 {
		for _, r := range records {
			r.Err = err
		}
		return 0
	}
	if failure.OutcomeUnknown {
		rule = record.SameEvent
	}
	half := len(records) / 2
	return c.bisect(ctx, records[:half], rule, live) + c.bisect(ctx, records[half:], rule, live)
}

// commit is one transaction, with its one retry.
func (c *Committer) commit(caller context.Context, records []*record.Record, rule record.Rule, live bool) (added int, err error) {
	if live {
		err = c.Breaker.Allow()
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(caller, c.Timeout)
		defer cancel()
		err = database.Retry(ctx, c.DB, func() (err error) {
			added, err = c.insert(ctx, records, rule)
			if err != nil && rule == record.NoRepeats && database.Describe(err).OutcomeUnknown {
				rule = record.SameEvent
			}
			return err
		})
		err = c.observeWrite(caller, err, live)
	}
	if err == nil {
		return added, nil
	}
	failure := database.Describe(err)
	failure.OutcomeUnknown = live && rule != record.NoRepeats
	return 0, &failure
}

func (c *Committer) insert(ctx context.Context, records []*record.Record, rule record.Rule) (int, error) {
	columns, err := c.Schema.Columns(ctx)
	if err != nil {
		return 0, err
	}
	added, err := c.DB.Insert(ctx, columns, records, rule, func(ctx context.Context, tx database.Session, missing []*record.Record) ([]*record.Record, error) {
		err := rollup.MarkPruned(ctx, tx, c.DB.Dialect(), missing, rule)
		return slices.DeleteFunc(missing, func(r *record.Record) bool { return r.Pruned }), err
	})
	c.Schema.Observe(err)
	return added, err
}

func (c *Committer) observeWrite(caller context.Context, err error, live bool) error {
	// A replay also reads, and so may lack a right that live writes do without.
	if err != nil && !live && database.Describe(err).Class == database.TableUnusable {
		return err
	}
	return c.Observe(caller, breaker.Write, err)
}

// Observe tells the breaker the result of an attempt, unless its caller gave up. It
// returns the error as callers should see it.
func (c *Committer) Observe(caller context.Context, attempt breaker.Attempt, err error) error {
	switch {
	case err == nil || database.Describe(err).Class == database.RowRefused:
		c.Breaker.Succeed(attempt)
		return err
	case caller.Err() != nil:
		return err
	default:
		return c.Breaker.Fail(attempt, database.Describe(err))
	}
}

// Ping checks that the server answers and has a table that takes events, unless the backoff is running.
func (c *Committer) Ping(caller context.Context, attempt breaker.Attempt) error {
	if err := c.Breaker.AllowTrial(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(caller, c.Timeout)
	defer cancel()
	_, err := c.Schema.Check(ctx)
	return c.Observe(caller, attempt, err)
}
