package pg

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// queryConn runs queries that the server itself ends when they take too long. If
// the client gave up instead, it would lose the connection, and the server might
// go on waiting for its lock.
type queryConn struct {
	*pgconn.PgConn
	// pooled means that the server's session is shared with other clients. It then
	// gets neither settings nor named statements.
	pooled bool

	timeout  string            // in milliseconds
	prepared map[string]string // the text of each named statement; empty if it is outdated
}

// planSettings make the server plan a query once instead of each time, and keep
// that plan on the index even if the table is still small.
const planSettings = `SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off`

func (c *queryConn) configure(ctx context.Context, timeout time.Duration) error {
	c.timeout = strconv.FormatInt(min(max(timeout.Milliseconds(), 1), math.MaxInt32), 10)
	c.prepared = map[string]string{}
	if c.pooled {
		return nil
	}
	return c.Exec(ctx, planSettings+"; SET statement_timeout = "+c.timeout).Close()
}

var binaryResults = []int16{1}

// query runs sql, prepared under name if it can be, and calls onRow with each row
// in binary form.
func (c *queryConn) query(ctx context.Context, name, sql string, params [][]byte, onRow func([][]byte)) error {
	if c.pooled {
		return c.queryPooled(ctx, sql, params, onRow)
	}
	if err := c.prepare(ctx, name, sql); err != nil {
		return err
	}
	return readRows(c.ExecPrepared(ctx, name, params, nil, binaryResults), onRow)
}

// queryPooled sends the timeout along with the query, as one implicit transaction.
func (c *queryConn) queryPooled(ctx context.Context, sql string, params [][]byte, onRow func([][]byte)) error {
	var statements pgconn.Batch
	statements.ExecParams(`SELECT set_config('statement_timeout', $1, true)`, [][]byte{[]byte(c.timeout)}, nil, nil, nil)
	statements.ExecParams(sql, params, nil, nil, binaryResults)
	results := c.ExecBatch(ctx, &statements)
	for _, handle := range []func([][]byte){func([][]byte) {}, onRow} {
		if results.NextResult() {
			_ = readRows(results.ResultReader(), handle) // Close returns the same error
		}
	}
	return results.Close()
}

func readRows(result *pgconn.ResultReader, onRow func([][]byte)) error {
	for result.NextRow() {
		onRow(result.Values())
	}
	_, err := result.Close()
	return err
}

func (c *queryConn) prepare(ctx context.Context, name, sql string) error {
	current, exists := c.prepared[name]
	if current == sql {
		return nil
	}
	if exists {
		if err := c.Deallocate(ctx, name); err != nil {
			return err
		}
		delete(c.prepared, name)
	}
	if _, err := c.Prepare(ctx, name, sql, nil); err != nil {
		return err
	}
	c.prepared[name] = sql
	return nil
}

// expire has a named statement prepared again before its next use.
func (c *queryConn) expire(name string) {
	if _, exists := c.prepared[name]; exists {
		c.prepared[name] = ""
	}
}

// The server's error codes that this package tells apart.
const (
	invalidSchemaName = "3F000"
	undefinedColumn   = "42703"
	undefinedTable    = "42P01"
	lockNotAvailable  = "55P03"
)

// sqlState returns the code of an error from the server, and "" for any other.
func sqlState(err error) string {
	if serverErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return serverErr.Code
	}
	return ""
}

// isSchemaError reports whether err is about a missing object, type or right.
func isSchemaError(err error) bool {
	code := sqlState(err)
	return strings.HasPrefix(code, "42") || code == invalidSchemaName
}
