package pg_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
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

func TestRevocationReachesEveryStore(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{
		"delete":   `DELETE FROM access_tokens`,
		"cascade":  `DELETE FROM customers`,
		"truncate": `TRUNCATE access_tokens`,
		"update":   `UPDATE access_tokens SET expires_at = now()`,
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			db.Exec(t, `CREATE TABLE customers (id text PRIMARY KEY); INSERT INTO customers VALUES ('k');
				ALTER TABLE access_tokens ADD FOREIGN KEY (key_id) REFERENCES customers ON DELETE CASCADE`)
			gates := []gate{newGate(t, pg.Config{DSN: db.DSN()}), newGate(t, pg.Config{DSN: db.DSN()})}
			for _, g := range gates {
				assert.Equal(t, 200, g.status("T"))
				assert.Equal(t, 200, g.status("T"))
				assert.EqualValues(t, 1, g.Stats().Lookups)
			}
			db.Exec(t, statement)
			for _, g := range gates {
				require.NoError(t, g.Poll(t.Context()))
				assert.Equal(t, 401, g.status("T"))
			}
		})
	}
}

func TestWhatTheShippedTriggersAnnounce(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	db.Exec(t, sql.Tokens) // a second time
	heard := overhear(t, newStore(t, pg.Config{DSN: db.DSN()}))

	const fill = `INSERT INTO access_tokens SELECT encode(sha256(i::text::bytea), 'hex'), 'A', NULL, i, now() + '%s' FROM generate_series(0, 999) i`
	nothing, everything := []tokenstore.Hash(nil), []tokenstore.Hash{{}}
	first := func(n int) (hashes []tokenstore.Hash) {
		for i := range n {
			hashes = append(hashes, tokenstore.HashToken(fmt.Sprint(i)))
		}
		return hashes
	}
	for _, step := range []struct {
		statement string
		want      []tokenstore.Hash
	}{
		{`DELETE FROM access_tokens WHERE key_id = 'k'`, []tokenstore.Hash{tokenstore.HashToken("T")}},
		{fmt.Sprintf(fill, "-1 hour"), nothing},
		{`UPDATE access_tokens SET model = 'B'`, nothing},
		{`DELETE FROM access_tokens WHERE key_id::int > 0`, nothing},
		{`UPDATE access_tokens SET expires_at = 'infinity'`, first(1)},
		{`UPDATE access_tokens SET expires_at = '-infinity'`, first(1)},
		{`DELETE FROM access_tokens`, nothing},
		{fmt.Sprintf(fill, "1 hour"), nothing},
		{`UPDATE access_tokens SET model = 'B' WHERE false`, nothing},
		{`UPDATE access_tokens SET model = 'B' WHERE key_id::int < 500`, first(500)},
		{`UPDATE access_tokens SET model = 'B' WHERE key_id::int < 501`, everything},
		{`DELETE FROM access_tokens WHERE key_id::int < 300`, first(300)},
		{`DELETE FROM access_tokens`, everything},
		{`TRUNCATE access_tokens`, everything},
		{`NOTIFY token_auth, 'sha256:` + strings.ToUpper(digits("U")) + `'`, []tokenstore.Hash{tokenstore.HashToken("U")}},
		{`NOTIFY token_auth, 'sha256:abc'`, everything},
		{`NOTIFY token_auth, 'issued'`, everything},
		{`NOTIFY other`, nothing},
	} {
		db.Exec(t, step.statement)
		assert.ElementsMatch(t, step.want, heard(), step.statement)
	}

	_, err := db.Connect(t).Exec(t.Context(), `DELETE FROM token_auth`)
	assert.ErrorContains(t, err, "cannot delete from view")
}

// heldLookup starts a lookup of token whose answer the link holds back, once the
// server has read the row.
func heldLookup(t *testing.T, g gate, db testserver.Database, link *testserver.Link, token string) <-chan int {
	t.Helper()
	require.Equal(t, 401, g.status("warm-up"))
	before := testserver.Value[time.Time](t, db, "SELECT clock_timestamp()")
	sprung := link.Trap(digits(token), testserver.HoldAnswer)
	status := make(chan int, 1)
	go func() { status <- g.status(token) }()
	<-sprung
	testserver.Await(t, "the server has answered", func() bool {
		return db.Sessions(t, "state = 'idle' AND query LIKE 'SELECT%' AND query_start > '"+before.Format(time.RFC3339Nano)+"'") == 1
	})
	return status
}

// laterLookup starts a lookup, and returns once the store has it.
func laterLookup(t *testing.T, g gate, token string) <-chan int {
	t.Helper()
	before, status := g.Stats().Lookups, make(chan int, 1)
	go func() { status <- g.status(token) }()
	testserver.Await(t, "the lookup has begun", func() bool { return g.Stats().Lookups > before })
	require.NoError(t, g.Poll(t.Context()))
	return status
}

func TestALookupAfterARevocationDoesNotJoinAnOlderQuery(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	link := testserver.NewLink(t, db)
	g := newGate(t, pg.Config{DSN: link.DSN()})

	first := heldLookup(t, g, db, link, "T")
	revoke(t, db, "T")
	require.NoError(t, g.Poll(t.Context()), "a slow lookup holds no notification back")
	second := laterLookup(t, g, "T")
	link.Restore()

	assert.Equal(t, 200, <-first)
	assert.Equal(t, 401, <-second)
	assert.Equal(t, 401, g.status("T"))
}

func TestAnEvictionSpoilsOnlyItsOwnLookup(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	issue(t, db, "other")
	link := testserver.NewLink(t, db)
	link.SetLatency(20 * time.Millisecond)
	g := newGate(t, pg.Config{DSN: link.DSN()})

	first := heldLookup(t, g, db, link, "T")
	queries := g.Stats().Queries
	revoke(t, db, "other")
	require.NoError(t, g.Poll(t.Context()))
	second := laterLookup(t, g, "T")
	link.Restore()

	assert.Equal(t, 200, <-first)
	assert.Equal(t, 200, <-second)
	assert.Equal(t, queries, g.Stats().Queries, "the second lookup joined the first one's query")
}

func TestANewTokenDoesNotGetTheMissOfAnOlderQuery(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	link := testserver.NewLink(t, db)
	g := newGate(t, pg.Config{DSN: link.DSN()})

	first := heldLookup(t, g, db, link, "new")
	issue(t, db, "new")
	second := laterLookup(t, g, "new")
	link.Restore()

	assert.Equal(t, 401, <-first)
	assert.Equal(t, 200, <-second)
}

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	for mode, cached := range map[string]bool{"session": true, "transaction": false} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			var log testserver.Log
			g := newGate(t, pg.Config{DSN: testserver.NewPgBouncer(t, db, mode).DSN(), Logger: log.Logger()})
			for range 10 {
				require.Equal(t, 200, g.status("T"), log.String())
			}
			assert.Equal(t, cached, g.Stats().Lookups == 1)
			assert.Equal(t, cached, g.Stats().Listening)
			assert.Equal(t, cached, log.Count("level=WARN") == 0)
			assert.LessOrEqual(t, log.Count("level=WARN"), 1)

			revoke(t, db, "T")
			if cached {
				require.NoError(t, g.Poll(t.Context()))
			}
			assert.Equal(t, 401, g.status("T"))
		})
	}
}

func TestNoTokenIsAdmittedAfterItsRevocationWasDelivered(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	g := newGate(t, pg.Config{DSN: db.DSN()})

	const tokens = 300
	var issued, revoked atomic.Int64 // the tokens below these numbers are so
	var revoking, admitted atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for client := range uint64(6) {
		clients.Go(func() {
			pace := time.Tick(50 * time.Microsecond)
			for random := rand.New(rand.NewPCG(1, client)); ctx.Err() == nil; <-pace {
				n := issued.Load() - random.Int64N(8)
				wasIssued, wasRevoked := n >= 0 && n < issued.Load(), n < revoked.Load()
				status := g.status(fmt.Sprint(n))
				switch {
				case status == 200 && wasRevoked:
					t.Errorf("token %d was admitted after its revocation", n)
				case status == 401 && wasIssued && n >= revoking.Load():
					t.Errorf("token %d was refused while valid", n)
				case status == 200:
					admitted.Add(1)
				}
			}
		})
	}
	defer clients.Wait()
	defer stop()

	admin := db.Connect(t)
	for n := range int64(tokens) {
		_, err := admin.Exec(ctx, insertToken, digits(fmt.Sprint(n)))
		require.NoError(t, err)
		issued.Add(1)
		if n%100 == 50 {
			db.KillSessions(t, anySession)
		}
		if n >= 4 {
			_, err := admin.Exec(ctx, deleteToken, digits(fmt.Sprint(revoking.Add(1)-1)))
			require.NoError(t, err)
			lost := g.Poll(ctx) != nil // either way, the cache has heard
			revoked.Add(1)
			if lost {
				testserver.Await(t, "the store is back", g.Available)
			}
		}
	}
	assert.Positive(t, admitted.Load())
	assert.GreaterOrEqual(t, g.Stats().Connects, int64(4))
}
