package pg_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

func TestKeyIDIsReadWheneverTheRelationHasIt(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	assert.Equal(t, "k", lookUp(t, newStore(t, pg.Config{DSN: db.DSN()}), "T").KeyID)

	const view = `CREATE OR REPLACE VIEW mine AS SELECT token_hash, model, provider, expires_at`
	db.Exec(t, view+` FROM access_tokens`)
	store := newStore(t, pg.Config{DSN: db.DSN(), Relation: "mine", Listen: "token_auth", MaxSilence: checksOften})
	assert.Empty(t, lookUp(t, store, "T").KeyID)
	db.Exec(t, view+`, key_id FROM access_tokens`)
	testserver.Await(t, "the new column is read", func() bool { return lookUp(t, store, "T").KeyID == "k" })
	db.Exec(t, `ALTER VIEW mine RENAME key_id TO owner`)
	assert.Empty(t, lookUp(t, store, "T").KeyID)
	assert.EqualValues(t, 1, store.Stats().Connects)
}

func TestARelationThatCannotBeReadMakesTheStoreUnavailable(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		damage, repair, cause string
		needsLookup           bool // the catalog does not show the fault
	}{
		"no view":   {`ALTER VIEW token_auth RENAME TO gone`, `ALTER VIEW gone RENAME TO token_auth`, `"token_auth" does not exist`, false},
		"no right":  {`REVOKE SELECT ON token_auth FROM $role`, `GRANT SELECT ON token_auth TO $role`, "permission denied", false},
		"no column": {`ALTER VIEW token_auth RENAME model TO m`, `ALTER VIEW token_auth RENAME m TO model`, `column "model"`, false},
		"no right behind the view": {
			`ALTER VIEW token_auth OWNER TO $role`, `GRANT SELECT ON access_tokens TO $role`, "permission denied for table access_tokens", true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			role := reader(t, db, "")
			config := pg.Config{DSN: db.DSN() + " host=" + db.SocketDir, User: role, MaxSilence: checksOften}
			running := newGate(t, config)
			assert.Equal(t, 200, running.status("T"))

			db.Exec(t, strings.ReplaceAll(c.damage, "$role", role))
			if c.needsLookup {
				assert.Equal(t, 503, running.status("unknown"))
			}
			testserver.Await(t, "the running store notices", func() bool { return !running.Available() })
			var log testserver.Log
			config.Logger = log.Logger()
			fresh := newGate(t, config)
			for _, g := range []gate{fresh, running} {
				assert.Equal(t, 503, g.status("T"))
				assert.False(t, g.Stats().Available)
				assert.Contains(t, g.Stats().LastError, c.cause)
			}

			db.Exec(t, strings.ReplaceAll(c.repair, "$role", role))
			for _, g := range []gate{fresh, running} {
				testserver.Await(t, "the store recovers", g.Available)
				assert.Equal(t, 200, g.status("T"))
				assert.Empty(t, g.Stats().LastError)
			}
			assert.Equal(t, 1, log.Count("token store unavailable"))
		})
	}
}

func TestNothingIsCachedFromTheShippedTableOnAnotherChannel(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	db.Exec(t, `CREATE VIEW mine AS SELECT * FROM token_auth`)
	for relation, listen := range map[string]string{"": "token_aut", "access_tokens": "TOKEN_AUTH", "public.mine": "models"} {
		var log testserver.Log
		store := newStore(t, pg.Config{DSN: db.DSN(), Relation: relation, Listen: listen, Logger: log.Logger()})
		assert.True(t, lookUp(t, store, "T").Uncacheable, relation)
		stats := store.Stats()
		assert.True(t, stats.Available)
		assert.False(t, stats.Listening)
		assert.Contains(t, stats.LastError, `Config.Listen is "`+listen+`"`)
		assert.Equal(t, 1, log.Count("level=WARN"))
		require.NoError(t, store.Close())
	}

	db.Exec(t, `CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NOTIFY my_channel; RETURN NULL; END';
		CREATE TRIGGER announce AFTER UPDATE OR DELETE ON access_tokens EXECUTE FUNCTION announce()`)
	g := newGate(t, pg.Config{DSN: db.DSN(), Listen: "my_channel", MaxSilence: checksOften})
	assert.Equal(t, 200, g.status("T"))
	assert.True(t, g.Stats().Listening, "a trigger of the user's own notifies")

	db.Exec(t, `DROP TRIGGER announce ON access_tokens`)
	revoke(t, db, "T")
	testserver.Await(t, "the cache is given up", func() bool { return !g.Stats().Listening })
	g.await(t, "T", 401)
}

func TestModelsInARelationOfTheUsersOwn(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	both := tokenstore.NewModels("b*", "c")
	for columns, want := range map[string]tokenstore.Row{
		`'a', ARRAY['b*', NULL, 'c']`:      {Model: "a", Models: both},
		`NULL, '["b*", "c"]'::jsonb`:       {Model: "c", Models: both},
		`'a*', 'b*, c,'::varchar`:          {Model: "a*", Models: both},
		`NULL, ARRAY['b*']`:                {Models: tokenstore.NewModels("b*")},
		`'a', ARRAY['a']`:                  {Model: "a"},
		`'a', NULL::text[]`:                {Model: "a"},
		`'a', '{"*": true}'::json`:         {Model: "a"},
		`'a', ARRAY[ARRAY['*']]::text[][]`: {Model: "a"},
	} {
		db.Exec(t, `DROP TABLE IF EXISTS mine; CREATE TABLE mine (token_hash, model, models, provider, expires_at)
			AS SELECT '`+digits("T")+`', `+columns+`, NULL, 'infinity'::timestamptz`)
		store := newStore(t, pg.Config{DSN: db.DSN(), Relation: "mine", Listen: "mine", Columns: pg.Columns{Models: "models"}})
		want.Expires = tokenstore.Never
		assert.Equal(t, want, lookUp(t, store, "T"), columns)
		require.NoError(t, store.Close())

		unnamed := newStore(t, pg.Config{DSN: db.DSN(), Relation: "mine", Listen: "mine"})
		assert.Zero(t, lookUp(t, unnamed, "T").Models, "a column that nobody has named grants nothing")
		require.NoError(t, unnamed.Close())
	}
}
