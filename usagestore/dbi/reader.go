package dbi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/breaker"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/query"
	"github.com/tollgate/tollgate/usagestore/internal/report"
)

// Reader reads a usage database. It never writes or migrates, creates no SQLite file, and
// works on a standby. It is safe for concurrent use.
type Reader struct {
	config  Config
	pool    database.Pool
	breaker *breaker.Breaker

	life context.Context
	end  context.CancelCauseFunc
}

// NewReader returns a reader that has not connected yet. Of config it uses the database's
// address and credentials, and WriteTimeout as the time that a connect may take. Given a
// list of hosts, it takes the first that answers.
func NewReader(config Config) (*Reader, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("dbi: %w", err)
	}
	r, err := newReader(config, true)
	if err != nil {
		return nil, fmt.Errorf("dbi: %w", err)
	}
	return r, nil
}

func newReader(config Config, anyServer bool) (*Reader, error) {
	pool, err := config.openReader(anyServer)
	if err != nil {
		return nil, err
	}
	// Each caller gets its own error, so there is nothing to log.
	r := &Reader{config: config, pool: pool, breaker: breaker.New(func(_, _ breaker.State) {})}
	r.life, r.end = context.WithCancelCause(context.Background())
	return r, nil
}

var _ usagestore.Reader = (*Reader)(nil)

// Report implements [usagestore.Reader], from one snapshot. Like the other reads, it does not
// count the events that are still in a spool, and takes as long as ctx allows. After a failure to
// connect it leaves the network alone for 1, 2, 4 and up to 60 seconds.
func (r *Reader) Report(ctx context.Context, filter usagestore.Filter) (usagestore.Report, error) {
	clean, err := report.CleanFilter(filter)
	if err != nil {
		return usagestore.Report{}, fmt.Errorf("dbi: %w", err)
	}
	var result usagestore.Report
	err = r.read(ctx, func(ctx context.Context, tx database.Session) (err error) {
		result, err = query.Report(ctx, tx, r.pool.Dialect(), filter, clean)
		return err
	})
	if err != nil {
		return usagestore.Report{}, err
	}
	result.Backend, result.DBPath = string(r.config.Backend), r.config.Path
	return result, nil
}

// Summarize implements [usagestore.Reader], from one snapshot.
func (r *Reader) Summarize(ctx context.Context, q usagestore.Query) (groups []usagestore.Group, err error) {
	if q, err = report.CleanQuery(q); err != nil {
		return nil, fmt.Errorf("dbi: %w", err)
	}
	err = r.read(ctx, func(ctx context.Context, tx database.Session) (err error) {
		groups, err = query.Summarize(ctx, tx, r.pool.Dialect(), q)
		return err
	})
	return groups, err
}

// Events implements [usagestore.Reader]. It reads a page at a time, and holds no connection or
// snapshot in between, so a slow caller holds nobody up. It lists every event that was there when
// it began, and that has not been deleted or dated anew since.
func (r *Reader) Events(ctx context.Context, filter usagestore.Filter) iter.Seq2[usagestore.Event, error] {
	snapshot := func(fn func(context.Context, database.Session) error) error { return r.read(ctx, fn) }
	return report.Events(filter, func(clean usagestore.Filter, yield func(usagestore.Event) bool) error {
		return query.Events(snapshot, r.pool.Dialect(), clean, yield)
	})
}

// read runs fn on a snapshot, with one retry.
func (r *Reader) read(ctx context.Context, fn func(context.Context, database.Session) error) error {
	return whileOpen(ctx, r.life, func(ctx context.Context) error {
		if err := r.breaker.AllowTrial(); err != nil {
			return err
		}
		var pruned error // which is no failure of the database
		err := database.Retry(ctx, r.pool, func() error {
			return r.pool.Snapshot(ctx, func(tx database.Session) error {
				err := fn(ctx, tx)
				if errors.Is(err, usagestore.ErrPruned) {
					pruned, err = err, nil
				}
				return err
			})
		})
		if err == nil {
			r.breaker.Succeed(breaker.Read)
			return pruned
		}
		failure := database.Describe(err)
		switch {
		case failure.Class == database.RowRefused: // a value that cannot be added up, and no event's refusal
			return fmt.Errorf("usage report: %s", failure.Text)
		case failure.Class == database.ConnectFailed && r.config.Backend == PostgreSQL && ctx.Err() == nil:
			return r.breaker.Fail(breaker.Read, failure)
		default:
			return err
		}
	})
}

// Close ends the reports that are running, and the connections. It can be repeated.
func (r *Reader) Close() error {
	r.end(ErrClosed)
	return r.pool.Close()
}

// Format prints the reader without its DSN.
func (r *Reader) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, r.LogValue().String()) }

// LogValue logs the reader without its DSN.
func (r *Reader) LogValue() slog.Value {
	return slog.StringValue("dbi.Reader(" + string(r.config.Backend) + ")")
}
