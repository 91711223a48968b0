package pg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/tokenstore"
)

const maxAdminConnections = 4

// Admin manages the tokens in the shipped table. Its role needs SELECT, INSERT,
// UPDATE and DELETE on access_tokens. It is safe for concurrent use.
//
// If the database cannot be reached, a method's error is [tokenstore.ErrUnavailable]
// with the cause. No error holds a secret, a hash or the password.
type Admin struct {
	config Config
	source *pgconnect.Source
	pool   *pgxpool.Pool
	schema string // quoted; empty for that of the search path
	table  string // quoted, with the schema

	migrating chan struct{} // holds a value while Migrate runs
}

var _ tokenstore.Admin = (*Admin)(nil)

// NewAdmin returns an admin that connects when it is first used. It can share a
// [Store]'s Config, as long as Relation is the shipped table or view, in any schema.
// QueryTimeout bounds each method but List and Migrate.
func NewAdmin(config Config) (*Admin, error) {
	if config.Relation != "" && !config.hasShippedName() {
		return nil, fmt.Errorf("pg: Config.Relation: an Admin manages only the shipped %s and %s", shippedTable, shippedView)
	}
	config, source, err := config.open()
	if err != nil {
		return nil, err
	}
	a := &Admin{config: config, source: source, table: quote(shippedTable), migrating: make(chan struct{}, 1)}
	if schema, _, qualified := strings.Cut(config.Relation, "."); qualified {
		a.schema, a.table = quote(schema), quote(schema, shippedTable)
	}

	poolConfig, err := source.PoolConfig(a.configure)
	if err != nil {
		return nil, fmt.Errorf("pg: %w", err)
	}
	poolConfig.MaxConns, poolConfig.PingTimeout = maxAdminConnections, config.ConnectTimeout
	// A change cannot be tried again safely, so it should not meet a dead connection.
	poolConfig.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true }
	a.pool, err = pgxpool.NewWithConfig(context.Background(), poolConfig)
	if err != nil {
		return nil, fmt.Errorf("pg: %s", source.Describe(err))
	}
	return a, nil
}

func (a *Admin) configure(config *pgx.ConnConfig) {
	pgconnect.PreferWritable(&config.Config)
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.SeverityUnlocalized == "WARNING" {
			a.config.Logger.Warn("token admin: the database warns", "warning", a.source.Describe(serverMessage(notice)))
		}
	}
}

// Close waits for the calls under way, and ends the connections. It can be repeated,
// and always returns nil.
func (a *Admin) Close() error {
	a.pool.Close()
	return nil
}

// withConn runs fn with a connection. Its error is safe to show, and begins with action.
func (a *Admin) withConn(ctx context.Context, action string, fn func(*pgx.Conn) error) error {
	conn, err := a.pool.Acquire(ctx)
	lost := true
	if err == nil {
		defer conn.Release()
		err = fn(conn.Conn())
		lost = conn.Conn().IsClosed()
	}
	switch {
	case err == nil || errors.Is(err, tokenstore.ErrNotFound):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("pg: %s: %w", action, ctx.Err())
	case lost:
		return fmt.Errorf("pg: %s: %w: %s", action, tokenstore.ErrUnavailable, a.source.Describe(err))
	}
	return fmt.Errorf("pg: %s: %s", action, a.source.Describe(withAdvice(err)))
}

// withTimedConn is withConn for a call that concerns few rows, and so must be quick.
func (a *Admin) withTimedConn(ctx context.Context, action string, fn func(context.Context, *pgx.Conn) error) error {
	return a.withConn(ctx, action, func(conn *pgx.Conn) error {
		timed, cancel := context.WithTimeout(ctx, a.config.QueryTimeout)
		defer cancel()
		return fn(timed, conn)
	})
}

// withAdvice adds to an error from the server what can be done about it.
func withAdvice(err error) error {
	serverErr, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err
	case serverErr.Code == undefinedTable || serverErr.Code == undefinedColumn:
		return fmt.Errorf("the token table is missing or has not been upgraded, which Migrate mends: %w", err)
	}
	return serverMessage((*pgconn.Notice)(serverErr))
}

// serverMessage has the hint of a message, but not its detail, which can quote a row.
func serverMessage(notice *pgconn.Notice) error {
	if notice.Hint == "" {
		return (*pgconn.PgError)(notice)
	}
	return fmt.Errorf("%w. %s", (*pgconn.PgError)(notice), notice.Hint)
}

// Format prints the admin without its DSN.
func (a *Admin) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, a.LogValue().String()) }

// LogValue logs the admin without its DSN.
func (a *Admin) LogValue() slog.Value { return slog.StringValue("pg.Admin(" + a.table + ")") }
