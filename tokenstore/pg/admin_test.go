package pg_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
	"github.com/tollgate/tollgate/tokenstore/tokenstoretest"
)

func newAdmin(t *testing.T, config pg.Config) *pg.Admin {
	t.Helper()
	admin, err := pg.NewAdmin(patient(t, config))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, admin.Close()) })
	return admin
}

func grantOf(models ...string) tokenstore.Grant {
	return tokenstore.Grant{Models: models, KeyID: "acme", Expires: tokenstore.Never}
}

func issueModels(t *testing.T, admin *pg.Admin, models ...string) (string, tokenstore.Token) {
	t.Helper()
	secret, token, err := admin.Issue(t.Context(), grantOf(models...))
	require.NoError(t, err)
	return secret, token
}

// The key ids have a collation that is not by bytes, and the table is in a schema of its own.
func TestAdminConformance(t *testing.T) {
	t.Parallel()
	tokenstoretest.RunAdmin(t, func(t *testing.T) tokenstoretest.AdminFixture {
		db := testserver.NewDatabase(t)
		db.Exec(t, `CREATE SCHEMA "My Schema"`)
		config := pg.Config{DSN: db.DSN(), Relation: "My Schema.token_auth"}
		admin := newAdmin(t, config)
		require.NoError(t, admin.Migrate(t.Context()))
		db.Exec(t, `DO $$ BEGIN
			DROP VIEW "My Schema".token_auth;
			ALTER TABLE "My Schema".access_tokens ALTER key_id TYPE text COLLATE "und-x-icu";
		EXCEPTION WHEN undefined_object THEN -- a server without ICU keeps its own collation
		END $$`)
		require.NoError(t, admin.Migrate(t.Context()))
		return tokenstoretest.AdminFixture{Admin: admin, Store: newStore(t, config), Insert: func(hash tokenstore.Hash, row tokenstore.Row) {
			db.Exec(t, `INSERT INTO "My Schema".access_tokens VALUES ($1, $2, NULL, $3, $4)`, hash.Hex(), row.Model, row.KeyID, row.Expires)
		}}
	})
}

func TestTheAdminWorksThroughATransactionPooler(t *testing.T) {
	t.Parallel()
	config := pg.Config{DSN: testserver.NewPgBouncer(t, releasedDatabase(t, 20_000), "transaction").DSN(), MaxSilence: checksOften}
	admin, store := newAdmin(t, config), newStore(t, config)
	assert.Equal(t, "A", lookUp(t, store, "T").Model)
	require.NoError(t, admin.Migrate(t.Context()))

	_, token := issueModels(t, admin, "a")
	require.NoError(t, admin.Update(t.Context(), token.ID, grantOf("a", "b")))
	secret, _, err := admin.Rotate(t.Context(), token.ID, 0)
	require.NoError(t, err)
	testserver.Await(t, "the store reads the new column", func() bool { return lookUp(t, store, secret).Models.Allows("b") })
}

func TestGetAndTheOtherWaysToRevoke(t *testing.T) {
	t.Parallel()
	db, ctx := newDatabase(t), t.Context()
	admin := newAdmin(t, pg.Config{DSN: db.DSN()})
	secret, token := issueModels(t, admin, "a", "b*")
	got, err := admin.Get(ctx, token.ID)
	require.NoError(t, err)
	assert.Equal(t, token, got)
	assert.Regexp(t, `^tg_[A-Z2-7]{40}$`, secret)
	assert.NotContains(t, testserver.Value[string](t, db, `SELECT string_agg(t::text, '') FROM access_tokens t`), secret[3:20])

	require.NoError(t, admin.RevokeSecret(ctx, secret))
	assert.ErrorIs(t, admin.RevokeSecret(ctx, secret), tokenstore.ErrNotFound)
	_, err = admin.Get(ctx, token.ID)
	assert.ErrorIs(t, err, tokenstore.ErrNotFound)

	db.Exec(t, `INSERT INTO access_tokens VALUES ($1, 'A', NULL, 'k', 'infinity'), ($2, 'A', NULL, 'k/below', 'infinity')`, digits("U"), digits("V"))
	revoked, err := admin.RevokeKeyID(ctx, "k")
	require.NoError(t, err)
	assert.EqualValues(t, 2, revoked)
	_, err = admin.RevokeKeyID(ctx, "k%")
	assert.ErrorIs(t, err, tokenstore.ErrNotFound)
	_, err = admin.RevokeKeyID(ctx, "")
	assert.ErrorContains(t, err, "empty")
}

func TestAdminErrorsNameTheCauseAndNoSecret(t *testing.T) {
	t.Parallel()
	db, ctx := newDatabase(t), t.Context()
	link := testserver.NewLink(t, db)
	var log testserver.Log
	admin := newAdmin(t, pg.Config{DSN: link.DSN() + " password=hunter2", Logger: log.Logger()})

	db.Exec(t, `CREATE FUNCTION complain() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN RAISE WARNING ''about %'', OLD.token_hash; RAISE ''not %'', OLD.token_hash; END';
		CREATE TRIGGER complain BEFORE DELETE ON access_tokens FOR EACH ROW EXECUTE FUNCTION complain()`)
	assert.ErrorContains(t, admin.RevokeSecret(ctx, "T"), "not ***")
	assert.Contains(t, log.String(), "about ***")

	release := db.Lock(t, "access_tokens")
	hasty := newAdmin(t, pg.Config{DSN: db.DSN(), QueryTimeout: time.Second})
	assert.ErrorContains(t, hasty.RevokeSecret(ctx, "T"), "timeout")
	release()

	issueModels(t, admin, "a")
	link.Down()
	link.Restore()
	issueModels(t, admin, "a") // not on the connection that was cut
	link.Down()
	_, err := admin.List(ctx, "")
	assert.ErrorIs(t, err, tokenstore.ErrUnavailable)
	assert.NotContains(t, fmt.Sprintf("%v %#v %+v %#v", err, err, admin, admin), "hunter2")

	_, err = pg.NewAdmin(pg.Config{DSN: db.DSN(), Relation: "mine"})
	assert.ErrorContains(t, err, "Config.Relation")
}
