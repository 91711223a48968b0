package pg_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

func TestLookupsShareQueriesAndNoCancellationSpreads(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	issue(t, db, "U")
	store := newStore(t, pg.Config{DSN: db.DSN(), QueryTimeout: 1 << 40, MaxSilence: 1 << 40})
	lookUp(t, store, "U") // or else the connect's look at the view would wait for the lock
	release := db.Lock(t, "access_tokens")

	leaving, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		_, _, err := store.Lookup(leaving, tokenstore.HashToken("T"))
		left <- err
	}()
	testserver.Await(t, "a query waits for the lock", func() bool { return store.Stats().Queries == 2 })

	var callers sync.WaitGroup
	for i := range 30 {
		token := []string{"T", "U", fmt.Sprint("unknown", i)}[i%3]
		callers.Go(func() {
			_, found, err := store.Lookup(t.Context(), tokenstore.HashToken(token))
			assert.NoError(t, err)
			assert.Equal(t, len(token) == 1, found, token)
		})
	}
	testserver.Await(t, "all have asked", func() bool { return store.Stats().Lookups == 32 })
	leave()
	require.ErrorIs(t, <-left, context.Canceled)
	release()
	callers.Wait()

	assert.EqualValues(t, 3, store.Stats().Queries, "one more for all 30")
	assert.EqualValues(t, 1, store.Stats().Connects)
}

func TestAFloodIsBoundedAndDelaysNothingElse(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	issue(t, db, "U")
	link := testserver.NewLink(t, db)
	g := newGate(t, pg.Config{DSN: link.DSN(), QueryTimeout: 1 << 40, MaxSilence: 1 << 40})
	assert.Equal(t, 200, g.status("T"))
	assert.Equal(t, 200, g.status("U"))
	stuck := heldLookup(t, g, db, link, "stuck")

	const flood, room = 12_000, 10_000
	for i := range flood { // each caller gives up as soon as it would have to wait
		ctx, cancel := context.WithCancel(t.Context())
		_, _, err := g.Lookup(impatient{ctx, cancel}, tokenstore.HashToken(fmt.Sprint(i)))
		require.Error(t, err)
	}
	assert.EqualValues(t, flood-room, g.Stats().Overflows)

	db.Exec(t, `NOTIFY token_auth, 'sha256:`+digits("U")+`'`)
	require.NoError(t, g.Poll(t.Context()))
	assert.Equal(t, 503, g.status("U"), "evicted")
	assert.Equal(t, 200, g.status("T"), "cached")

	link.Restore()
	assert.Equal(t, 401, <-stuck)
	g.await(t, "U", 200)
}

// impatient is a context that ends the moment that somebody waits on it.
type impatient struct {
	context.Context
	cancel context.CancelFunc
}

func (c impatient) Done() <-chan struct{} {
	c.cancel()
	return c.Context.Done()
}
