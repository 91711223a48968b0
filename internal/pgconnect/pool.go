package pgconnect

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// PoolConfig returns the configuration of a pool that gives each new connection a
// fresh [Source.Config], as adjust changes it, and ends each one with [HangUp].
func (s *Source) PoolConfig(adjust func(*pgx.ConnConfig)) (*pgxpool.Config, error) {
	// The pool insists on a parsed configuration, which BeforeConnect then replaces.
	pool, err := pgxpool.ParseConfig("sslmode=disable user=unused")
	if err != nil {
		return nil, fmt.Errorf("the PG* environment variables: %s", s.Describe(err))
	}
	pool.BeforeConnect = func(_ context.Context, config *pgx.ConnConfig) error {
		fresh, err := s.Config()
		if err == nil {
			*config = *fresh
			adjust(config)
		}
		return err
	}
	pool.BeforeClose = func(conn *pgx.Conn) { HangUp(conn.PgConn()) }
	return pool, nil
}
