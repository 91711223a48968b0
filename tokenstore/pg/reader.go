package pg

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tollgate/tollgate/tokenstore"
)

// lookupQuery leaves the type of $1 to the server, which picks the one that suits
// the hash column's index. The results have fixed types, whatever the columns'.
func lookupQuery(c Config) string {
	keyID := "NULL"
	if c.Columns.KeyID != "" {
		keyID = quote(c.Columns.KeyID)
	}
	return fmt.Sprintf(
		`SELECT %[1]s::text, %[2]s::text, %[3]s::text, %[4]s::text, %[5]s::timestamptz FROM %[6]s WHERE %[1]s = ANY($1) AND %[5]s > now()`,
		quote(c.Columns.Hash), quote(c.Columns.Model), quote(c.Columns.Provider), keyID, quote(c.Columns.Expires),
		quote(strings.Split(c.Relation, ".")...))
}

// planSettings make the server plan the query once instead of each time, and keep
// that plan on the index even if the table is still small. They are set only on a
// session that is ours alone.
const planSettings = `SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off`

const statementName = "tollgate_lookup"

var binaryResults = []int16{1}

// answerLookups owns the reader. It returns the batch that was on its way when the
// connection was lost.
func (c *session) answerLookups(ctx context.Context) (*batch, error) {
	// pgx would watch a context anew for each query. A deadline on the socket is
	// cheaper, and moving it up ends a query as well.
	socket := c.reader.Conn()
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	setDeadline := func() error {
		return errors.Join(socket.SetDeadline(time.Now().Add(c.config.QueryTimeout)), ctx.Err())
	}

	// An idle connection is not read, so its loss would go unnoticed.
	idle := time.NewTicker(c.beatInterval())
	defer idle.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-idle.C:
			if err := setDeadline(); err != nil {
				return nil, err
			}
			if err := c.reader.Ping(context.Background()); err != nil {
				return nil, err
			}
		case <-c.lookups.ready:
			if err := setDeadline(); err != nil {
				return nil, err
			}
			if b := c.lookups.take(c.notified); b != nil {
				if err := c.answer(b); err != nil {
					return b, err
				}
			}
		}
	}
}

// answer finishes b, unless the connection is lost.
func (c *session) answer(b *batch) error {
	c.counts.queries.Add(1)
	found, err := c.fetch(b)
	c.lookups.detach() // from here on, b is ours to write

	if _, refused := errors.AsType[*pgconn.PgError](err); err != nil && (!refused || c.reader.IsClosed()) {
		return fmt.Errorf("looking tokens up: %w", err)
	}
	if failing := err != nil; failing != c.failing {
		c.failing = failing
		c.reportQuery(err)
	}
	if err != nil {
		c.counts.failedQueries.Add(1)
		b.finish(tokenstore.ErrUnavailable)
		return nil //nolint:nilerr // the connection is fine
	}
	for i := range found {
		b.rows[found[i].hash] = &found[i].row
	}
	b.finish(nil)
	return nil
}

type foundRow struct {
	hash tokenstore.Hash
	row  tokenstore.Row
}

func (c *session) fetch(b *batch) ([]foundRow, error) {
	list := make([]byte, 0, len(b.rows)*(hex.EncodedLen(len(tokenstore.Hash{}))+1)+1)
	for hash := range b.rows {
		list = hex.AppendEncode(append(list, ','), hash[:])
	}
	list[0] = '{'

	results, err := c.send([][]byte{append(list, '}')})
	if err != nil {
		return nil, err
	}
	found := make([]foundRow, 0, len(b.rows))
	for results.NextRow() {
		values := results.Values()
		if hash, err := tokenstore.ParseHash(string(values[0])); err == nil {
			found = append(found, foundRow{hash, tokenstore.Row{
				Model:       string(values[1]),
				Provider:    string(values[2]),
				KeyID:       string(values[3]),
				Expires:     decodeTime(values[4]),
				Uncacheable: !c.notified,
			}})
		}
	}
	_, err = results.Close()
	return found, err
}

func (c *session) send(params [][]byte) (*pgconn.ResultReader, error) {
	ctx := context.Background()
	if !c.notified { // a pooler, which may have no named statements
		return c.reader.ExecParams(ctx, c.query, params, nil, nil, binaryResults), nil
	}
	if c.prepared && c.failing { // the hash column may have changed its type
		if err := c.reader.Deallocate(ctx, statementName); err != nil {
			return nil, err
		}
		c.prepared = false
	}
	if !c.prepared {
		if _, err := c.reader.Prepare(ctx, statementName, c.query, nil); err != nil {
			return nil, err
		}
		c.prepared = true
	}
	return c.reader.ExecPrepared(ctx, statementName, params, nil, binaryResults), nil
}

// decodeTime reads a timestamptz, which counts microseconds from the year 2000.
// Infinity becomes the last second that JSON and RFC 3339 can hold.
func decodeTime(value []byte) time.Time {
	const (
		year2000 = 946_684_800 * 1_000_000
		latest   = 253_402_300_799*1_000_000 - year2000
	)
	micros := int64(binary.BigEndian.Uint64(value)) //nolint:gosec // signed on the wire
	return time.UnixMicro(year2000 + min(micros, latest)).UTC()
}
