package pg_test

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
	"github.com/tollgate/tollgate/tokenstore/tokenstoretest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// Conditions for Sessions and KillSessions.
const (
	anySession    = "true"
	waitingOnLock = "wait_event_type = 'Lock'"
)

// withTokens applies the shipped schema, and issues the token T.
func withTokens(t *testing.T, db testserver.Database) testserver.Database {
	t.Helper()
	db.Exec(t, sql.Tokens)
	issue(t, db, "T")
	return db
}

func newDatabase(t *testing.T) testserver.Database {
	t.Helper()
	return withTokens(t, testserver.NewDatabase(t))
}

const (
	insertToken = `INSERT INTO access_tokens VALUES ($1, 'A', 'p', 'k', now() + '1 hour')`
	deleteToken = `DELETE FROM access_tokens WHERE token_hash = $1`
)

func digits(token string) string { return tokenstore.HashToken(token).Hex() }

func issue(t *testing.T, db testserver.Database, token string) {
	t.Helper()
	db.Exec(t, insertToken, digits(token))
}

func revoke(t *testing.T, db testserver.Database, token string) {
	t.Helper()
	db.Exec(t, deleteToken, digits(token))
}

// checksOften is the MaxSilence for a test that waits for the store's periodic look at its
// reader and relation, which comes six times in that span.
const checksOften = 9 * time.Second

// patient fills in a logger, and timeouts that a busy machine does not reach.
func patient(t *testing.T, config pg.Config) pg.Config {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(t.Output(), nil)))
	for _, timeout := range []*time.Duration{&config.ConnectTimeout, &config.QueryTimeout, &config.MaxSilence} {
		*timeout = cmp.Or(*timeout, time.Minute)
	}
	return config
}

func newStore(t *testing.T, config pg.Config) *pg.Store {
	t.Helper()
	store, err := pg.New(patient(t, config))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

// gate is a store behind an authorizer, as in a proxy.
type gate struct {
	*pg.Store
	auth *authorizer.Authorizer
}

func newGate(t *testing.T, config pg.Config) gate {
	t.Helper()
	store := newStore(t, config)
	auth, err := authorizer.New(authorizer.Config{Store: store})
	require.NoError(t, err)
	return gate{store, auth}
}

func (g gate) status(token string) int {
	_, err := g.auth.Identify(&http.Request{Header: http.Header{"X-Api-Key": {token}}}, authorizer.ActionChat)
	if refusal, ok := errors.AsType[*authorizer.Refusal](err); ok {
		return refusal.Status
	}
	return http.StatusOK
}

func (g gate) await(t *testing.T, token string, status int) {
	t.Helper()
	testserver.Await(t, token+" gets "+http.StatusText(status), func() bool { return g.status(token) == status })
}

// lookUp returns the row of a token that must exist.
func lookUp(t *testing.T, store *pg.Store, token string) tokenstore.Row {
	t.Helper()
	row, found, err := store.Lookup(t.Context(), tokenstore.HashToken(token))
	require.NoError(t, err)
	require.True(t, found)
	return row
}

// overhear returns a function that gives the hashes that the store has invalidated
// since the function was last called.
func overhear(t *testing.T, store *pg.Store) func() []tokenstore.Hash {
	t.Helper()
	heard := make(chan tokenstore.Hash, 1000)
	store.OnInvalidate(func(inv tokenstore.Invalidation) { heard <- inv.Hash })
	require.NoError(t, store.Poll(t.Context()))
	return func() (hashes []tokenstore.Hash) {
		require.NoError(t, store.Poll(t.Context()))
		for len(heard) > 0 {
			hashes = append(hashes, <-heard)
		}
		return hashes
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	tokenstoretest.Run(t, func(t *testing.T) tokenstoretest.Fixture {
		db := newDatabase(t)
		link := testserver.NewLink(t, db)
		return tokenstoretest.Fixture{
			Store: newStore(t, pg.Config{DSN: link.DSN()}),
			Issue: func(hash tokenstore.Hash, row tokenstore.Row) {
				db.Exec(t, `INSERT INTO access_tokens VALUES ($1, $2, $3, NULL, $4)`, hash.Hex(), row.Model, row.Provider, row.Expires)
			},
			Revoke:     func(hash tokenstore.Hash) { db.Exec(t, deleteToken, hash.Hex()) },
			Disconnect: link.Down,
			Reconnect:  link.Restore,
		}
	})
}
