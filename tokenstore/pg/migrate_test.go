package pg_test

import (
	"context"
	_ "embed"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

// releasedScript is the schema of the first release.
//
//go:embed testdata/released.sql
var releasedScript string

// releasedDatabase has that schema, with the token T and the tokens "1" to "rows",
// ten to a team.
func releasedDatabase(t *testing.T, rows int) testserver.Database {
	t.Helper()
	db := testserver.NewDatabase(t)
	db.Exec(t, releasedScript)
	issue(t, db, "T")
	db.Exec(t, `INSERT INTO access_tokens SELECT encode(sha256(i::text::bytea), 'hex'), 'gpt-*', NULL, 'team' || i / 10 || '/' || i, 'infinity'
		FROM generate_series(1, $1) i`, rows)
	return db
}

const validIndexes = `SELECT count(*) FROM pg_index WHERE indrelid = 'access_tokens'::regclass AND indisvalid`

func TestATableThatIsNotUpgradedKeepsWorking(t *testing.T) {
	t.Parallel()
	db, ctx := releasedDatabase(t, 1), t.Context()
	admin, g := newAdmin(t, pg.Config{DSN: db.DSN()}), newGate(t, pg.Config{DSN: db.DSN()})
	secret, _ := issueModels(t, admin, "a")
	assert.Equal(t, tokenstore.Row{Model: "a", KeyID: "acme", Expires: tokenstore.Never}, lookUp(t, g.Store, secret))
	assert.Equal(t, 200, g.status(secret))
	require.NoError(t, admin.RevokeSecret(ctx, secret))
	_, err := admin.RevokeKeyID(ctx, "k")
	require.NoError(t, err)
	require.NoError(t, g.Poll(ctx))
	assert.Equal(t, []int{401, 401}, []int{g.status(secret), g.status("T")})

	_, _, err = admin.Issue(ctx, grantOf("a*"))
	assert.ErrorContains(t, err, "Migrate")
	_, err = admin.List(ctx, "")
	assert.ErrorContains(t, err, "Migrate")
}

func TestUpgradeUnderLoad(t *testing.T) {
	t.Parallel()
	db := releasedDatabase(t, 20_000)
	role := reader(t, db, "pw")
	db.Exec(t, `GRANT INSERT ON access_tokens TO `+role+`; ALTER VIEW token_auth SET (security_barrier)`)
	const storage = `SELECT string_agg(concat(relfilenode, relacl, reloptions), ' ' ORDER BY oid) FROM pg_class WHERE relname IN ('access_tokens', 'token_auth')`
	before := testserver.Value[string](t, db, storage)
	// The store checks the catalog too seldom to notice the upgrade by that.
	store := newStore(t, pg.Config{DSN: db.DSN() + " password=pw", User: role, MaxSilence: time.Hour})

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	var rounds atomic.Int64
	conn := db.Connect(t)
	load.Go(func() {
		for pace := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-pace {
			token := fmt.Sprint("load", rounds.Add(1))
			_, err := conn.Exec(t.Context(), insertToken, digits(token))
			assert.NoError(t, err)
			var model string
			assert.NoError(t, conn.QueryRow(t.Context(), oneModelLookup, digits(token)).Scan(&model))
			_, found, err := store.Lookup(t.Context(), tokenstore.HashToken(token))
			assert.True(t, found, err)
			_, err = conn.Exec(t.Context(), deleteToken, digits(token))
			assert.NoError(t, err)
		}
	})
	defer load.Wait()
	defer stop()

	// As a dump does, this reader keeps the upgrade from getting its lock.
	dump := db.Connect(t)
	_, err := dump.Exec(ctx, `BEGIN; LOCK access_tokens IN ACCESS SHARE MODE`)
	require.NoError(t, err)
	var log testserver.Log
	migrated := make(chan error, 3)
	for range cap(migrated) {
		admin := newAdmin(t, pg.Config{DSN: db.DSN(), Logger: log.Logger()})
		go func() { migrated <- admin.Migrate(ctx) }()
	}
	testserver.Await(t, "the upgrade waits", func() bool { return db.Sessions(t, "wait_event = 'PgSleep'") == 1 })
	waitingSince := rounds.Load()
	testserver.Await(t, "the load goes on meanwhile", func() bool { return rounds.Load() > waitingSince+50 })
	require.NoError(t, dump.Close(ctx))
	for range cap(migrated) {
		require.NoError(t, <-migrated)
	}

	assert.Equal(t, before, testserver.Value[string](t, db, storage), "the table is not rewritten, and keeps its grants")
	assert.Equal(t, 3, testserver.Value[int](t, db, validIndexes))
	assert.Equal(t, 1, log.Count("can issue tokens: "+role), log.String())
	assert.Equal(t, tokenstore.Row{Model: "gpt-*", KeyID: "team0/7", Expires: tokenstore.Never}, lookUp(t, store, "7"))
	secret, _ := issueModels(t, newAdmin(t, pg.Config{DSN: db.DSN()}), "b*")
	require.NoError(t, store.Poll(ctx))
	assert.True(t, lookUp(t, store, secret).Models.Allows("b1"))
	assert.EqualValues(t, 1, store.Stats().Connects)
}

func TestOlderTokensGetLastingIDsThroughTheIndexAndStayCached(t *testing.T) {
	t.Parallel()
	db, ctx := releasedDatabase(t, 20_000), t.Context()
	migrator := newAdmin(t, pg.Config{DSN: db.DSN()})
	require.NoError(t, migrator.Migrate(ctx))
	require.NoError(t, migrator.Close())
	testserver.Await(t, "the migration's reads are counted", func() bool { return db.Sessions(t, anySession) == 0 })
	const counts = ` FROM pg_stat_user_tables WHERE relname = 'access_tokens'`
	db.Exec(t, `ANALYZE access_tokens; SELECT pg_stat_reset()`)
	heard := overhear(t, newStore(t, pg.Config{DSN: db.DSN()}))

	admin := newAdmin(t, pg.Config{DSN: db.DSN()})
	lists := make([][]tokenstore.Token, 3)
	var listing sync.WaitGroup
	for i := range lists {
		listing.Go(func() {
			var err error
			lists[i], err = admin.List(ctx, "team7")
			assert.NoError(t, err)
		})
	}
	listing.Wait()
	require.Len(t, lists[0], 10)
	assert.Equal(t, [][]tokenstore.Token{lists[0], lists[0]}, lists[1:])
	assert.Empty(t, heard())

	require.NoError(t, admin.Revoke(ctx, lists[0][0].ID))
	assert.Equal(t, []tokenstore.Hash{tokenstore.HashToken("70")}, heard())
	require.NoError(t, admin.Close()) // a session reports its counts when it ends
	testserver.Await(t, "the index scans are counted", func() bool { return testserver.Value[int](t, db, "SELECT idx_scan"+counts) >= 4 })
	assert.Zero(t, testserver.Value[int](t, db, "SELECT seq_tup_read"+counts))
}

func TestAnInterruptedIndexBuildIsMadeGood(t *testing.T) {
	t.Parallel()
	db := releasedDatabase(t, 20_000)
	db.EndAbandonedStatements(t)
	db.Exec(t, sql.Tokens)
	assert.Equal(t, 1, testserver.Value[int](t, db, validIndexes), "the script leaves a large table's indexes out")

	// An index build waits for this writer. The script does not, as it has nothing to do.
	writer := db.Connect(t)
	_, err := writer.Exec(t.Context(), `BEGIN; LOCK access_tokens IN ROW EXCLUSIVE MODE`)
	require.NoError(t, err)
	admin := newAdmin(t, pg.Config{DSN: db.DSN()})
	ctx, cancel := context.WithCancel(t.Context())
	migrated := make(chan error)
	go func() { migrated <- admin.Migrate(ctx) }()
	testserver.Await(t, "the build waits", func() bool { return db.Sessions(t, waitingOnLock+" AND query LIKE 'CREATE%'") == 1 })
	issue(t, db, "meanwhile")
	cancel()
	require.ErrorIs(t, <-migrated, context.Canceled)
	testserver.Await(t, "the build has ended", func() bool { return db.Sessions(t, waitingOnLock) == 0 })
	require.NoError(t, writer.Close(t.Context()))

	require.NoError(t, admin.Migrate(t.Context()))
	assert.Equal(t, 3, testserver.Value[int](t, db, validIndexes))
}

func TestAnUpgradeThatCouldWidenTokensChangesNothing(t *testing.T) {
	t.Parallel()
	for change, cause := range map[string]string{
		`ALTER TABLE access_tokens ADD models text[] DEFAULT '{*}'`: `column "models" of relation "access_tokens" already exists`,
		`CREATE OR REPLACE VIEW token_auth AS SELECT token_hash, model, provider, key_id, expires_at
			FROM access_tokens WHERE key_id <> 'suspended'`: "conditions of its own",
	} {
		db := releasedDatabase(t, 1)
		db.Exec(t, change)
		assert.ErrorContains(t, newAdmin(t, pg.Config{DSN: db.DSN()}).Migrate(t.Context()), cause)
		assert.Zero(t, testserver.Value[int](t, db, `SELECT count(*) FROM pg_attribute WHERE attname = 'token_id'`))
		assert.Zero(t, lookUp(t, newStore(t, pg.Config{DSN: db.DSN(), Relation: "access_tokens"}), "T").Models)
	}
}

func TestAnUpgradeGivesNoMeaningToAColumnOfTheUsersView(t *testing.T) {
	t.Parallel()
	db := releasedDatabase(t, 1)
	db.Exec(t, `CREATE VIEW mine AS SELECT *, ARRAY['*'] AS models FROM token_auth`)
	require.NoError(t, newAdmin(t, pg.Config{DSN: db.DSN()}).Migrate(t.Context()))
	row := lookUp(t, newStore(t, pg.Config{DSN: db.DSN(), Relation: "mine", Listen: "token_auth"}), "T")
	assert.Equal(t, "A", row.Model)
	assert.Zero(t, row.Models)
}
