package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/tokenstore"
)

func (c command) tokenDSN() *string {
	return c.flags.String("token-dsn", "", "PostgreSQL `DSN` of the tokens (required)")
}

func (c command) initTokens(ctx context.Context) error {
	dsn := c.tokenDSN()
	if err := c.parse(0); err != nil {
		return err
	}
	if _, err := execute(ctx, *dsn, sql.Tokens); err != nil {
		return err
	}
	fmt.Fprintln(c.stderr, "The table access_tokens and the view token_auth are ready.")
	return nil
}

func (c command) issue(ctx context.Context) error {
	dsn := c.tokenDSN()
	model := c.flags.String("model", "", "the one model that the token may use (required)")
	provider := c.flags.String("provider", "default", "the provider, which picks the upstream")
	keyID := c.flags.String("key-id", "", "whom to bill")
	ttl := c.flags.Duration("ttl", 15*time.Minute, "how long the token is valid")
	switch err := c.parse(0); {
	case err != nil:
		return err
	case *model == "":
		return errors.New("-model is required")
	case *ttl <= 0:
		return errors.New("-ttl must be positive")
	}

	token := "tg_" + rand.Text()
	_, err := execute(ctx, *dsn, `INSERT INTO access_tokens (token_hash, model, provider, key_id, expires_at)
		VALUES ($1, $2, $3, NULLIF($4, ''), now() + $5)`, tokenstore.HashToken(token).Hex(), *model, *provider, *keyID, *ttl)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.stdout, token)
	return err
}

func (c command) revoke(ctx context.Context) error {
	dsn := c.tokenDSN()
	keyID := c.flags.String("key-id", "", "revoke all of this customer's tokens, and not the one in the argument or on standard input")
	if err := c.parse(1); err != nil {
		return err
	}

	statement, value := `DELETE FROM access_tokens WHERE key_id = $1`, *keyID
	switch token := c.flags.Arg(0); {
	case *keyID != "" && token != "":
		return errors.New("give a token or -key-id, not both")
	case *keyID == "":
		if token == "" || token == "-" { // which keeps it out of the shell's history
			token, _ = bufio.NewReader(c.stdin).ReadString('\n')
		}
		statement, value = `DELETE FROM access_tokens WHERE token_hash = $1`, tokenstore.HashToken(strings.TrimSpace(token)).Hex()
	}

	revoked, err := execute(ctx, *dsn, statement, value)
	if err != nil {
		return err
	}
	if revoked == 0 {
		return errors.New("no such token")
	}
	fmt.Fprintln(c.stderr, "Tokens revoked:", revoked)
	return nil
}

// execute runs one statement and returns the number of rows that it changed. A
// program of your own would call pgx.Connect; this one also takes Perl's DSNs.
func execute(ctx context.Context, dsn, statement string, args ...any) (int64, error) {
	if dsn == "" {
		return 0, errors.New("-token-dsn is required")
	}
	source, err := pgconnect.New(pgconnect.Options{DSN: dsn, ConnectTimeout: 5 * time.Second})
	if err != nil {
		return 0, fmt.Errorf("-token-dsn: %w", err)
	}
	config, err := source.Config()
	if err != nil {
		return 0, err
	}
	pgconnect.PreferWritable(&config.Config)
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return 0, errors.New(source.Describe(err))
	}
	defer pgconnect.HangUp(conn.PgConn())

	result, err := conn.Exec(ctx, statement, args...)
	if err != nil {
		return 0, errors.New(source.Describe(err))
	}
	return result.RowsAffected(), nil
}
