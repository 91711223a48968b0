package pg

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tollgate/tollgate/internal/pattern"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/internal/issuing"
)

// Issue implements [tokenstore.Admin]. A table that has not been upgraded takes only
// a grant of one plain name and no Name, and gives the token no ID.
func (a *Admin) Issue(ctx context.Context, grant tokenstore.Grant) (string, tokenstore.Token, error) {
	grant, err := issuing.Accept(grant)
	if err != nil {
		return "", tokenstore.Token{}, err
	}
	secret, hint := issuing.NewSecret()
	hash, token := tokenstore.HashToken(secret).Hex(), tokenstore.Token{Grant: grant, Hint: hint}
	err = a.withTimedConn(ctx, "issuing a token", func(ctx context.Context, conn *pgx.Conn) error {
		const columns, values = `token_hash, model, provider, key_id, expires_at`, `$1, $2, NULLIF($3, ''), NULLIF($4, ''), $5`
		args := []any{hash, grant.Models[0], grant.Provider, grant.KeyID, timestamp(grant.Expires)}
		list := modelsColumn(grant)
		err := conn.QueryRow(ctx, `INSERT INTO `+a.table+` (`+columns+`, models, token_name, token_hint)
			VALUES (`+values+`, $6, NULLIF($7, ''), $8) RETURNING token_id::text, created_at`,
			append(args, list, grant.Name, hint)...).Scan(&token.ID, &token.Created)
		if sqlState(err) != undefinedColumn || list != nil || grant.Name != "" {
			return err
		}
		return conn.QueryRow(ctx, `INSERT INTO `+a.table+` (`+columns+`) VALUES (`+values+`) RETURNING created_at`, args...).Scan(&token.Created)
	})
	if err != nil {
		return "", tokenstore.Token{}, err
	}
	token.Created = token.Created.UTC()
	return secret, token, nil
}

// modelsColumn is nil for one plain name, which the column model holds by itself.
// For any other grant, a trigger sets model from this list.
func modelsColumn(grant tokenstore.Grant) []string {
	if len(grant.Models) == 1 && !pattern.Is(grant.Models[0]) {
		return nil
	}
	return grant.Models
}

func timestamp(t time.Time) pgtype.Timestamptz {
	if t.Equal(tokenstore.Never) {
		return pgtype.Timestamptz{InfinityModifier: pgtype.Infinity, Valid: true}
	}
	return pgtype.Timestamptz{Time: t, Valid: true}
}

// Update implements [tokenstore.Admin].
func (a *Admin) Update(ctx context.Context, id string, grant tokenstore.Grant) error {
	grant, err := issuing.Accept(grant)
	if err != nil {
		return err
	}
	return a.withToken(ctx, "updating a token", id, func(ctx context.Context, conn *pgx.Conn) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			_, err := execSome(ctx, conn, `UPDATE `+a.table+` SET provider = NULLIF($2, ''), key_id = NULLIF($3, ''),
				token_name = NULLIF($4, ''), expires_at = $5 WHERE `+liveWithID,
				id, grant.Provider, grant.KeyID, grant.Name, timestamp(grant.Expires))
			if err != nil {
				return err
			}
			// The models have a statement of their own, since merely naming the column
			// model narrows a token whose list stays the same.
			_, err = tx.Exec(ctx, `UPDATE `+a.table+` SET model = $2, models = $3 WHERE token_id = $1 AND `+grantedModels+` <> $4`,
				id, grant.Models[0], modelsColumn(grant), grant.Models)
			return err
		})
	})
}

// Rotate implements [tokenstore.Admin].
func (a *Admin) Rotate(ctx context.Context, id string, overlap time.Duration) (string, tokenstore.Token, error) {
	if overlap < 0 {
		return "", tokenstore.Token{}, issuing.ErrNegativeOverlap
	}
	secret, hint := issuing.NewSecret()
	var token tokenstore.Token
	err := a.withToken(ctx, "rotating a token", id, func(ctx context.Context, conn *pgx.Conn) (err error) {
		const grant = `model, models, provider, key_id, token_name, expires_at`
		token, err = scanToken(conn.QueryRow(ctx, `
			WITH original AS (
				SELECT `+grant+` FROM `+a.table+` WHERE `+liveWithID+` FOR UPDATE
			), shortened AS (
				UPDATE `+a.table+` SET expires_at = least(original.expires_at, now() + $2::bigint * interval '1 microsecond')
				FROM original WHERE token_id = $1
			)
			INSERT INTO `+a.table+` (token_hash, token_hint, `+grant+`) SELECT $3, $4, * FROM original RETURNING `+tokenColumns,
			id, overlap.Microseconds(), tokenstore.HashToken(secret).Hex(), hint))
		return err
	})
	if err != nil {
		return "", tokenstore.Token{}, err
	}
	return secret, token, nil
}

// Revoke implements [tokenstore.Admin].
func (a *Admin) Revoke(ctx context.Context, id string) error {
	if !issuing.IsID(id) {
		return tokenstore.ErrNotFound
	}
	_, err := a.deleteWhere(ctx, "token_id", id)
	return err
}

// RevokeSecret deletes the token of a secret, however it was issued, or returns
// [tokenstore.ErrNotFound]. Only the secret's hash is sent to the database.
func (a *Admin) RevokeSecret(ctx context.Context, secret string) error {
	_, err := a.deleteWhere(ctx, "token_hash", tokenstore.HashToken(secret).Hex())
	return err
}

// RevokeKeyID deletes the tokens of exactly this key id, and not those below it. If
// there are none, it returns [tokenstore.ErrNotFound].
func (a *Admin) RevokeKeyID(ctx context.Context, keyID string) (revoked int64, err error) {
	if keyID == "" {
		return 0, errors.New("pg: the key id to revoke is empty")
	}
	return a.deleteWhere(ctx, "key_id", keyID)
}

func (a *Admin) deleteWhere(ctx context.Context, column, value string) (deleted int64, err error) {
	err = a.withTimedConn(ctx, "revoking", func(ctx context.Context, conn *pgx.Conn) (err error) {
		deleted, err = execSome(ctx, conn, `DELETE FROM `+a.table+` WHERE `+column+` = $1`, value)
		return err
	})
	return deleted, err
}

// withToken is withTimedConn for the token of an id. Text that is no id is not sent
// to the server, where it could be logged: it may be a secret, given by mistake.
func (a *Admin) withToken(ctx context.Context, action, id string, fn func(context.Context, *pgx.Conn) error) error {
	if !issuing.IsID(id) {
		return tokenstore.ErrNotFound
	}
	return a.withTimedConn(ctx, action, fn)
}

// execSome runs a statement, for which changing no row is [tokenstore.ErrNotFound].
func execSome(ctx context.Context, conn *pgx.Conn, sql string, args ...any) (changed int64, err error) {
	result, err := conn.Exec(ctx, sql, args...)
	if err == nil && result.RowsAffected() == 0 {
		return 0, tokenstore.ErrNotFound
	}
	return result.RowsAffected(), err
}
