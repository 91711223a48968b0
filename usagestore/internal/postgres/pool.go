// Package postgres is the usage store's PostgreSQL backend. It keeps no state in a
// session and prepares no named statement, so it works through PgBouncer in transaction
// mode.
package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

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
	// locksEvents means that a snapshot is of usage_events.
	locksEvents bool
}

// NewReader returns the connections for reports. It does not connect.
func NewReader(config Config) (*Pool, error) {
	const concurrentReports = 3
	p, err := newPool(config, concurrentReports)
	if err == nil {
		p.locksEvents = true
	}
	return p, err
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
		if err := p.beginSnapshot(ctx, conn.PgConn()); err != nil {
			return err
		}
		return fn(session{conn})
	})
}

func (p *Pool) beginSnapshot(ctx context.Context, conn *pgconn.PgConn) error {
	// JIT spends longer on compiling a report than it saves. The memory is for the groups of 10,000 keys.
	const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL work_mem = '16MB'"
	if err := p.execQuickly(ctx, conn, begin); err != nil || !p.locksEvents {
		return err
	}
	// A snapshot from before a TRUNCATE would show the old sums beside an empty table. LOCK
	// takes none, but needs a right on the whole table, which a query of its columns does not.
	err := conn.Exec(ctx, "LOCK TABLE usage_events IN ACCESS SHARE MODE").Close()
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Code == insufficientPrivilege {
		return p.execQuickly(ctx, conn, "ROLLBACK; "+begin)
	}
	return err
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
