package pg

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/internal/issuing"
)

// Parts of statements on the shipped table.
const (
	liveWithID    = `token_id = $1 AND expires_at > now()`
	grantedModels = `coalesce(models, ARRAY[model])`
	// tokenColumns are what scanToken reads.
	tokenColumns = `coalesce(token_id::text, ''), ` + grantedModels + `, coalesce(provider, ''), coalesce(key_id, ''),
		coalesce(token_name, ''), least(expires_at, '9999-12-31 23:59:59Z'), coalesce(token_hint, ''), created_at`
	// isUnder compares bytes, as the index does. "0" is the byte after "/".
	isUnder = `(key_id = $1 OR key_id ~>=~ ($1 || '/') AND key_id ~<~ ($1 || '0'))`
)

// scanToken reads tokenColumns, and any further columns into more.
func scanToken(row pgx.Row, more ...any) (t tokenstore.Token, err error) {
	err = row.Scan(append([]any{&t.ID, &t.Models, &t.Provider, &t.KeyID, &t.Name, &t.Expires, &t.Hint, &t.Created}, more...)...)
	if errors.Is(err, pgx.ErrNoRows) {
		return t, tokenstore.ErrNotFound
	}
	t.Expires, t.Created = t.Expires.UTC(), t.Created.UTC()
	return t, err
}

// Get returns the unexpired token of an id, or [tokenstore.ErrNotFound].
func (a *Admin) Get(ctx context.Context, id string) (token tokenstore.Token, err error) {
	err = a.withToken(ctx, "reading a token", id, func(ctx context.Context, conn *pgx.Conn) (err error) {
		token, err = scanToken(conn.QueryRow(ctx, `SELECT `+tokenColumns+` FROM `+a.table+` WHERE `+liveWithID, id))
		return err
	})
	return token, err
}

// List implements [tokenstore.Admin]. A token from before the table's upgrade gets
// its ID when it is first listed, so that the upgrade has no rows to write.
func (a *Admin) List(ctx context.Context, under string) ([]tokenstore.Token, error) {
	var tokens []tokenstore.Token
	err := a.withConn(ctx, "listing tokens", func(conn *pgx.Conn) (err error) {
		var withoutID []string
		tokens, withoutID, err = a.selectUnder(ctx, conn, under)
		if err != nil {
			return err
		}
		for hashes := range slices.Chunk(withoutID, idsAtOnce) {
			assigned, err := a.assignIDs(ctx, conn, hashes, under)
			if err != nil {
				return err
			}
			tokens = append(tokens, assigned...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	issuing.Sort(tokens)
	return tokens, nil
}

// listed is the condition for a token to be in the list of $1. The server plans each
// statement for its arguments, and so drops the half that does not apply.
const listed = `expires_at > now() AND ($1::text = '' OR ` + isUnder + `)`

// selectUnder returns the tokens that have an id, and the hashes of the others.
func (a *Admin) selectUnder(ctx context.Context, conn *pgx.Conn, under string) (tokens []tokenstore.Token, withoutID []string, err error) {
	rows, err := conn.Query(ctx, `SELECT `+tokenColumns+`, token_hash FROM `+a.table+` WHERE `+listed, under)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var hash string
		token, err := scanToken(rows, &hash)
		switch {
		case err != nil:
			return nil, nil, err
		case token.ID == "":
			withoutID = append(withoutID, hash)
		default:
			tokens = append(tokens, token)
		}
	}
	return tokens, withoutID, rows.Err()
}

// idsAtOnce keeps the time short for which assignIDs holds a revocation up.
const idsAtOnce = 1000

// assignIDs gives ids to the tokens of hashes, and returns those that are still to
// be listed. An id is in no cache, so the trigger is told to evict nothing.
func (a *Admin) assignIDs(ctx context.Context, conn *pgx.Conn, hashes []string, under string) (tokens []tokenstore.Token, err error) {
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SET LOCAL tollgate.assigning_ids = on`); err != nil {
			return err
		}
		// Rows are locked in one order, so that two lists cannot deadlock.
		rows, err := tx.Query(ctx, `UPDATE `+a.table+` SET token_id = coalesce(token_id, gen_random_uuid())
			WHERE token_hash = ANY (ARRAY(SELECT token_hash FROM `+a.table+` WHERE token_hash = ANY ($2) AND `+listed+` ORDER BY token_hash FOR UPDATE))
			RETURNING `+tokenColumns, under, hashes)
		if err != nil {
			return err
		}
		tokens, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (tokenstore.Token, error) { return scanToken(row) })
		return err
	})
	return tokens, err
}
