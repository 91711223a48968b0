// Package postgres is the usage store's PostgreSQL backend. It keeps no state in a
// session and prepares no named statement, so it works through PgBouncer in transaction
// mode.
package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

var optionalColumns = record.AllColumns.Without(func(c column.Column) bool { return !c.Optional })

var dialect = database.Dialect{
	Schema: sql.UsagePostgreSQL,
	ListRelations: `SELECT relname::text, COALESCE(indisvalid, true)
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		LEFT JOIN pg_catalog.pg_index ON indexrelid = c.oid WHERE nspname = current_schema()`,
	ListColumns: `SELECT attname::text, CASE attname
			WHEN 'id' THEN NOT EXISTS (SELECT FROM pg_catalog.pg_attrdef d
				JOIN pg_catalog.pg_depend ON classid = d.tableoid AND objid = d.oid
				JOIN pg_catalog.pg_sequence ON seqrelid = refobjid
				WHERE adrelid = attrelid AND adnum = attnum
				HAVING NOT bool_and(has_sequence_privilege(seqrelid, 'USAGE, UPDATE')))
			ELSE has_column_privilege(attrelid, attnum, 'INSERT')
				AND (typcategory = 'S' OR attname <> ALL (string_to_array('` + optionalColumns.Names() + `', ', ')))
			END
		FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
		WHERE attrelid = to_regclass('usage_events') AND attnum > 0 AND NOT attisdropped`,
	ColumnTypes:   column.PostgresTypes,
	CreatedAtText: `to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`,
	KeyAndModel:   "api_key_id, model",
	Since:         func(t time.Time) (string, []string) { return "created_at >= ?", []string{instant.Format(t)} },
	Until:         func(t time.Time) (string, []string) { return "created_at < ?", []string{instant.Format(t)} },
}

// Config configures a [Pool] or a [Writer].
type Config struct {
	Source *pgconnect.Source
	// Timeout bounds a connect, and any statement that a live server answers at once.
	Timeout time.Duration
	// AnyServer lets a host list lead to a standby. Otherwise it leads to the server
	// that takes writes.
	AnyServer bool
}

// Pool implements [database.Pool].
type Pool struct {
	config Config
	pool   *pgxpool.Pool
	turns  chan struct{} // one for each connection; waiting for one is no failure to connect
}

// NewReader returns the connections for reports. It does not connect.
func NewReader(config Config) (*Pool, error) {
	const concurrentReports = 3
	return newPool(config, concurrentReports)
}

func newPool(config Config, size int32) (*Pool, error) {
	p := &Pool{config: config, turns: make(chan struct{}, size)}
	settings, err := config.Source.PoolConfig(p.configure)
	if err != nil {
		return nil, err
	}
	settings.MaxConns = size
	// A connection that died while idle costs the one retry, and a frozen one would
	// cost the whole timeout.
	settings.PingTimeout = config.Timeout / 4
	p.pool, err = pgxpool.NewWithConfig(context.Background(), settings)
	return p, err
}

func (p *Pool) configure(config *pgx.ConnConfig) {
	config.OnNotice = noteCancelledReplication
	if hosts := len(pgconnect.Servers(&config.Config)); hosts > 1 {
		// A dead host must leave time for the others, and for the write.
		config.ConnectTimeout = min(config.ConnectTimeout, p.config.Timeout/time.Duration(hosts+1))
	}
	if !p.config.AnyServer {
		pgconnect.PreferWritable(&config.Config)
	}
}

// withConnection runs fn, rolls back what fn leaves open, and classifies its error.
func (p *Pool) withConnection(ctx context.Context, fn func(*pgx.Conn) error) error {
	connecting, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	conn, err := p.pool.Acquire(connecting)
	if err != nil {
		return database.NewError(database.ConnectFailed, err, p.config.Source.Describe(err), p.config.Timeout)
	}
	defer conn.Release() // which closes a connection that is still in a transaction

	err = fn(conn.Conn())
	if raw := conn.Conn().PgConn(); !raw.IsClosed() && raw.TxStatus() != 'I' {
		_ = p.execQuickly(ctx, raw, "ROLLBACK")
	}
	return p.classify(err)
}

// execQuickly runs a statement that a live server answers at once.
func (p *Pool) execQuickly(ctx context.Context, conn *pgconn.PgConn, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	return conn.Exec(ctx, statement).Close()
}

// Snapshot implements [database.Pool].
func (p *Pool) Snapshot(ctx context.Context, fn func(database.Session) error) error {
	select {
	case p.turns <- struct{}{}:
		defer func() { <-p.turns }()
	case <-ctx.Done():
		return p.classify(ctx.Err())
	}
	return p.withConnection(ctx, func(conn *pgx.Conn) error {
		// JIT spends longer on compiling a report than it saves.
		const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off"
		if err := p.execQuickly(ctx, conn.PgConn(), begin); err != nil {
			return err
		}
		return fn(session{conn})
	})
}

// Dialect implements [database.Pool].
func (*Pool) Dialect() *database.Dialect { return &dialect }

// Disconnect implements [database.Pool].
func (p *Pool) Disconnect() { p.pool.Reset() }

// Close implements [database.Pool].
func (p *Pool) Close() error {
	p.pool.Close()
	return nil
}

type session struct{ conn *pgx.Conn }

func (s session) Exec(ctx context.Context, statement string) error {
	return s.conn.PgConn().Exec(ctx, statement).Close()
}

func (s session) Query(ctx context.Context, statement string, args, dest []any, each func()) error {
	rows, _ := s.conn.Query(ctx, statement, args...) // rows has the error too
	_, err := pgx.ForEachRow(rows, dest, func() error { each(); return nil })
	return err
}
