package dbi

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/usagestore"
)

const (
	// maxReads leaves a connection each for the writer, the replayer and a ping.
	maxReads       = 3
	maxConnections = maxReads + 3

	// The keys of the advisory locks spell "tollgat", and a digit.
	writeLock     = 0x746f6c6c67617431
	migrationLock = 0x746f6c6c67617432
)

var postgresDialect = dialect{
	schema: ShippedSchema(PostgreSQL),
	listRelations: `SELECT relname::text FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		WHERE nspname = current_schema()`,
	listColumns: `SELECT attname::text FROM pg_catalog.pg_attribute
		WHERE attrelid = to_regclass('usage_events') AND attnum > 0 AND NOT attisdropped`,
	columnTypes:   column.PostgresTypes,
	createdAtText: `to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')`,
	keyAndModel:   "api_key_id, model",
	timeRange: func(c *conditions, filter usagestore.Filter) {
		if !filter.Since.IsZero() {
			c.add("created_at >= ?", instant.Format(filter.Since))
		}
		if !filter.Until.IsZero() {
			c.add("created_at < ?", instant.Format(filter.Until))
		}
	},
}

// postgres keeps no state in a session, and prepares no named statement, so it
// works through PgBouncer in transaction mode.
type postgres struct {
	source  *pgconnect.Source
	pool    *pgxpool.Pool
	timeout time.Duration
	reads   chan struct{} // a semaphore
	begin   string        // of a transaction that takes locks
}

func newPostgres(config Config) (*postgres, error) {
	source, err := pgconnect.New(pgconnect.Options{
		DSN: config.DSN, User: config.User, Password: config.Password, PasswordEnv: config.PasswordEnv,
		ConnectTimeout: config.WriteTimeout,
	})
	if err != nil {
		return nil, fmt.Errorf("Config.DSN: %w", err)
	}
	p := &postgres{source: source, timeout: config.WriteTimeout, reads: make(chan struct{}, maxReads)}
	p.begin = fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = %d",
		milliseconds(config.WriteTimeout/2))

	// The pool insists on a parsed configuration, which configure then replaces.
	poolConfig, err := pgxpool.ParseConfig("sslmode=disable user=unused")
	if err != nil {
		return nil, fmt.Errorf("the PG* environment variables: %s", source.Describe(err))
	}
	poolConfig.MaxConns = maxConnections
	poolConfig.BeforeConnect = p.configure
	poolConfig.BeforeClose = func(conn *pgx.Conn) { pgconnect.HangUp(conn.PgConn()) }
	// A connection that died while idle costs the one retry, and a frozen one would
	// cost the whole timeout.
	poolConfig.PingTimeout = config.WriteTimeout / 4
	p.pool, err = pgxpool.NewWithConfig(context.Background(), poolConfig)
	return p, err
}

func (p *postgres) configure(_ context.Context, config *pgx.ConnConfig) error {
	fresh, err := p.source.Config()
	if err != nil {
		return err
	}
	*config = *fresh
	config.OnNotice = noteWarning
	if hosts := len(pgconnect.Servers(&config.Config)); hosts > 1 {
		// A dead host must leave time for the others, and for the write.
		config.ConnectTimeout = min(config.ConnectTimeout, p.timeout/time.Duration(hosts+1))
	}
	pgconnect.PreferWritable(&config.Config)
	return nil
}

// connected runs fn with a connection, and rolls back what fn leaves open.
func (p *postgres) connected(ctx context.Context, fn func(*pgx.Conn) error) error {
	connecting, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	conn, err := p.pool.Acquire(connecting)
	if err != nil {
		return connectError{err}
	}
	defer conn.Release() // which closes a connection that is still in a transaction

	err = fn(conn.Conn())
	if raw := conn.Conn().PgConn(); !raw.IsClosed() && raw.TxStatus() != 'I' {
		_ = p.control(ctx, raw, "ROLLBACK")
	}
	return err
}

// control runs a statement that a live server answers at once.
func (p *postgres) control(ctx context.Context, conn *pgconn.PgConn, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return conn.Exec(ctx, statement).Close()
}

func (p *postgres) ping(ctx context.Context) error {
	return p.connected(ctx, func(conn *pgx.Conn) error { return conn.Ping(ctx) })
}

func (p *postgres) read(ctx context.Context, fn func(session) error) error {
	select {
	case p.reads <- struct{}{}:
		defer func() { <-p.reads }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return p.connected(ctx, func(conn *pgx.Conn) error {
		// JIT spends longer on compiling a report than it saves.
		if err := p.control(ctx, conn.PgConn(), "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off"); err != nil {
			return err
		}
		return fn(postgresSession{conn})
	})
}

func (p *postgres) alter(ctx context.Context, fn func(session) error) error {
	return p.connected(ctx, func(conn *pgx.Conn) error {
		if err := p.control(ctx, conn.PgConn(), p.begin); err != nil {
			return err
		}
		// DDL that waits for its lock makes every write wait behind it.
		lock := fmt.Sprintf("SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout = %d", int64(migrationLock), milliseconds(p.timeout/2))
		tx := postgresSession{conn}
		if err := tx.exec(ctx, lock); err != nil {
			return err
		}
		if err := fn(tx); err != nil {
			return err
		}
		return p.control(ctx, conn.PgConn(), "COMMIT")
	})
}

// milliseconds returns d as a server's timeout, for which zero would mean none.
func milliseconds(d time.Duration) int64 { return min(max(d.Milliseconds(), 1), 1<<31-1) }

func (*postgres) dialect() *dialect { return &postgresDialect }

func (p *postgres) disconnect() { p.pool.Reset() }

func (p *postgres) close() error {
	p.pool.Close()
	return nil
}

type postgresSession struct{ conn *pgx.Conn }

func (s postgresSession) exec(ctx context.Context, statement string) error {
	return s.conn.PgConn().Exec(ctx, statement).Close()
}

func (s postgresSession) query(ctx context.Context, statement string, args, dest []any, each func()) error {
	rows, _ := s.conn.Query(ctx, statement, args...) // rows has the error too
	_, err := pgx.ForEachRow(rows, dest, func() error { each(); return nil })
	return err
}
