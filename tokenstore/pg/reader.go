package pg

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
)

// reader is the connection that looks tokens up.
type reader struct {
	*Store
	conn queryConn

	layout      layout
	layoutStale atomic.Bool // set by the listener
}

// The names of the prepared statements.
const (
	lookupStatement  = "tollgate_lookup"
	inspectStatement = "tollgate_inspect"
)

// setUp fails unless the relation can be read.
func (r *reader) setUp(ctx context.Context) (err error) {
	if err := r.conn.configure(ctx, r.config.QueryTimeout); err != nil {
		return err
	}
	r.layout, err = r.inspect(ctx)
	if err != nil {
		return err
	}

	// Only a query shows whether the tables behind a view can be read, and whether
	// the columns' types fit. A table that is locked gets the benefit of the doubt.
	err = r.conn.Exec(ctx, "SET LOCAL lock_timeout = 1; "+r.layout.query("'{}'")).Close()
	if err != nil && sqlState(err) != lockNotAvailable {
		return fmt.Errorf("reading %s: %w", r.config.Relation, err)
	}
	return nil
}

// whyUncached returns why rows must not be cached, or "" if they may be.
func (r *reader) whyUncached() string {
	switch {
	case r.conn.pooled:
		return "notifications do not arrive; is there a pooler in transaction mode, such as PgBouncer?"
	case r.layout.wrongChannel:
		return fmt.Sprintf("Config.Listen is %q, but no trigger of %s notifies on it; the shipped channel is %q",
			r.config.Listen, r.config.Relation, shippedChannel)
	}
	return ""
}

// serve answers lookups until the session must end. It returns the batch that was
// under way then.
func (r *reader) serve(ctx context.Context) (*batch, error) {
	// pgx would watch a context anew for each query. A deadline on the socket is
	// cheaper, and moving it up ends a query as well.
	socket := r.conn.Conn()
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	// The deadline is for a server that fails even to report its own timeout.
	setDeadline := func() error {
		return errors.Join(socket.SetDeadline(time.Now().Add(r.config.QueryTimeout).Add(r.config.MaxSilence)), ctx.Err())
	}

	// While every token is cached, nothing else would notice that the connection or
	// the relation is gone.
	check := time.NewTicker(r.config.heartbeatInterval())
	defer check.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-check.C:
			if err := setDeadline(); err != nil {
				return nil, err
			}
			if err := r.refreshLayout(); r.isFatal(err) {
				return nil, err
			}
		case <-r.lookups.ready:
			if err := setDeadline(); err != nil {
				return nil, err
			}
			if b := r.lookups.take(r.cacheable()); b != nil {
				if err := r.answer(b); err != nil {
					return b, err
				}
			}
		}
	}
}

func (r *reader) cacheable() bool { return !r.conn.pooled && !r.layout.wrongChannel }

// refreshLayout reads the catalog again. After an error the old layout stays.
func (r *reader) refreshLayout() error {
	wasStale := r.layoutStale.Swap(false)
	fresh, err := r.inspect(context.Background())
	if err != nil {
		if wasStale {
			r.layoutStale.Store(true)
		}
		return err
	}
	if fresh.wrongChannel != r.layout.wrongChannel {
		return errors.New("the triggers have changed") // a new session starts with an empty cache
	}
	r.layout = fresh
	return nil
}

// answer finishes b, unless it returns an error, which ends the session.
func (r *reader) answer(b *batch) error {
	r.counts.queries.Add(1)
	found, err := r.fetch(b)
	r.lookups.seal() // nobody reads b.rows from here until it is finished
	if r.isFatal(err) {
		return fmt.Errorf("looking tokens up: %w", err)
	}
	r.reportQuery(err)
	if err != nil {
		b.finish(tokenstore.ErrUnavailable)
		return nil //nolint:nilerr // the next query may work
	}
	for i := range found {
		b.rows[found[i].hash] = &found[i].row
	}
	b.finish(nil)
	return nil
}

// isFatal reports whether no later query on this connection can work either.
func (r *reader) isFatal(err error) bool {
	return err != nil && (sqlState(err) == "" || isSchemaError(err) || r.conn.IsClosed())
}

type foundRow struct {
	hash tokenstore.Hash
	row  tokenstore.Row
}

// fetch queries the hashes of b.
func (r *reader) fetch(b *batch) ([]foundRow, error) {
	hashes := make([]byte, 0, len(b.rows)*(hex.EncodedLen(len(tokenstore.Hash{}))+1)+1)
	for hash := range b.rows {
		hashes = hex.AppendEncode(append(hashes, ','), hash[:])
	}
	hashes[0] = '{'
	hashes = append(hashes, '}')

	found := make([]foundRow, 0, len(b.rows))
	query := func() error {
		return r.conn.query(context.Background(), lookupStatement, r.layout.lookup, [][]byte{hashes}, func(values [][]byte) {
			if hash, row, ok := decodeRow(values); ok {
				row.Uncacheable = !r.cacheable()
				found = append(found, foundRow{hash, row})
			}
		})
	}
	if !r.layoutStale.Load() {
		if err := query(); !isSchemaError(err) {
			return found, err
		}
		// A column may have gone or changed its type since the statement was prepared.
		r.conn.expire(lookupStatement)
	}
	if err := r.refreshLayout(); err != nil {
		return nil, err
	}
	err := query()
	return found, err
}
