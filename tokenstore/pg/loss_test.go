package pg_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

func TestAStoppedServer(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t)
	db := withTokens(t, server.Database("postgres"))
	var log testserver.Log
	g := newGate(t, pg.Config{DSN: db.DSN(), Logger: log.Logger()})
	assert.False(t, g.Available())
	assert.Equal(t, 200, g.status("T"))
	up := g.Stats()

	server.Stop()
	g.await(t, "T", 503)
	assert.Equal(t, 503, g.status("unknown"))
	assert.Equal(t, 401, g.status(""))
	require.ErrorIs(t, g.Poll(t.Context()), tokenstore.ErrUnavailable)
	testserver.Await(t, "a reconnect has failed", func() bool { return strings.Contains(g.Stats().LastError, "not reachable") })
	assert.True(t, g.Stats().Since.After(up.Since))

	server.Start(t)
	g.await(t, "T", 200)
	assert.Equal(t, 1, log.Count("token store unavailable"), log.String())
	assert.Equal(t, 2, log.Count("token store connected"))
	assert.Equal(t, 3, log.Count("\n"))
	assert.Empty(t, g.Stats().LastError)
}

func TestLosingEitherConnectionLosesBoth(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]string{"listener": "min", "reader": "max"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newDatabase(t)
			issue(t, db, "U")
			role := reader(t, db, "pw")
			g := newGate(t, pg.Config{DSN: db.DSN() + " password=pw", User: role, MaxSilence: checksOften})
			assert.Equal(t, 200, g.status("T"))

			db.Exec(t, "ALTER ROLE "+role+" NOLOGIN") // so that the gap lasts until the test has used it
			db.KillSessions(t, "backend_start = (SELECT "+order+"(backend_start) FROM pg_stat_activity "+
				"WHERE datname = current_database() AND application_name = 'tollgate')")
			g.await(t, "T", 503)
			revoke(t, db, "T")
			db.Exec(t, "ALTER ROLE "+role+" LOGIN")
			testserver.Await(t, "the store is back", g.Available)
			assert.Equal(t, 401, g.status("T"), "revoked in the gap")
			testserver.Await(t, "the other old session has ended", func() bool { return db.Sessions(t, anySession) == 2 })

			assert.Equal(t, 200, g.status("U"))
			revoke(t, db, "U")
			require.NoError(t, g.Poll(t.Context()))
			assert.Equal(t, 401, g.status("U"))
		})
	}
}

func TestAFrozenLinkEndsTheLease(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	link := testserver.NewLink(t, db)
	const maxSilence = 2 * time.Second
	g := newGate(t, pg.Config{DSN: link.DSN(), MaxSilence: maxSilence, ConnectTimeout: maxSilence})
	g.await(t, "T", 200)

	link.Freeze()
	leaseEnd := time.Now().Add(maxSilence)
	revoke(t, db, "T")
	testserver.Await(t, "the store is unavailable", func() bool {
		overdue, available := time.Now().After(leaseEnd), g.Available()
		require.False(t, overdue && available) // however slow the machine is
		return !available
	})
	assert.NotEmpty(t, g.Stats().LastError)
	assert.Equal(t, 503, g.status("T"))

	link.Restore()
	g.await(t, "T", 401)
}

func TestTheLeaseLapsesWhileTheListenerIsStalled(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	store := newStore(t, pg.Config{DSN: db.DSN(), MaxSilence: time.Second})
	stalled, resume := make(chan struct{}), make(chan struct{})
	defer close(resume)
	stall := sync.OnceFunc(func() { close(stalled); <-resume })
	store.OnInvalidate(func(inv tokenstore.Invalidation) {
		if inv.Reason == tokenstore.ReasonNotify {
			stall()
		}
	})
	store.Start()

	testserver.Await(t, "the listener is stalled", func() bool {
		db.Exec(t, "NOTIFY token_auth")
		return testserver.Happened(stalled)
	})
	testserver.Await(t, "the lease lapses", func() bool { return !store.Available() })
}

func TestHeartbeatsKeepAnIdleStoreAvailable(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	config := pg.Config{DSN: db.DSN() + " idle_session_timeout=2s", MaxSilence: 3 * time.Second}

	// A machine that stands still ends a session too, and then the test begins again.
	testserver.Await(t, "a store's first connections outlive the timeout", func() bool {
		g := newGate(t, config)
		defer g.Close()
		started := testserver.Value[string](t, db, "SELECT now()::text")
		if g.status("T") != 200 {
			return false
		}
		testserver.Await(t, "they are old, or lost", func() bool {
			return db.Sessions(t, "backend_start BETWEEN '"+started+"' AND now() - interval '2.5s'") == 2 || g.Stats().Connects > 1
		})
		if g.status("T") != 200 || g.Stats().Connects > 1 {
			return false
		}
		assert.EqualValues(t, 1, g.Stats().Lookups)
		return true
	})
}

func TestALockedTableFailsOnlyLookups(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	g := newGate(t, pg.Config{DSN: db.DSN(), QueryTimeout: 300 * time.Millisecond})
	pooled := newGate(t, pg.Config{DSN: testserver.NewPgBouncer(t, db, "transaction").DSN(), QueryTimeout: 300 * time.Millisecond})
	g.await(t, "T", 200) // a query that is merely slow times out too
	pooled.await(t, "T", 200)

	release := db.Lock(t, "access_tokens")
	for range 3 {
		for _, g := range []gate{g, pooled} {
			assert.Equal(t, 503, g.status("unknown"))
			assert.True(t, g.Available())
			assert.Contains(t, g.Stats().LastError, "statement timeout")
		}
		assert.Equal(t, 200, g.status("T"), "cached")
		assert.Zero(t, db.Sessions(t, waitingOnLock), "no query is left waiting on the server")
	}
	release()
	g.await(t, "unknown", 401)
	assert.Empty(t, g.Stats().LastError)
	assert.EqualValues(t, 1, g.Stats().Connects)
	assert.EqualValues(t, 1, pooled.Stats().Connects)
}

func TestAQueryThatIsNeverAnsweredIsALoss(t *testing.T) {
	t.Parallel()
	link := testserver.NewLink(t, newDatabase(t))
	g := newGate(t, pg.Config{DSN: link.DSN(), QueryTimeout: 300 * time.Millisecond, MaxSilence: 2 * time.Second})

	sprung := link.Trap(digits("unknown"), testserver.HoldMessage)
	var status int
	testserver.Await(t, "a query is held", func() bool {
		status = g.status("unknown")
		return testserver.Happened(sprung)
	})
	assert.Equal(t, 503, status)
	g.await(t, "T", 200)
	assert.Greater(t, g.Stats().Connects, int64(1))
}

// The clock is simulated, and a socket that does not exist refuses without waiting.
func TestAttemptsStayFrequentAndQuietInALongOutage(t *testing.T) {
	dsn := "user=u host=" + t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var log testserver.Log
		store := newStore(t, pg.Config{DSN: dsn, Logger: log.Logger()})
		store.Start()
		time.Sleep(time.Minute)
		for range 100 {
			before := store.Stats().FailedConnects
			time.Sleep(time.Second)
			synctest.Wait()
			assert.Contains(t, []int64{1, 2}, store.Stats().FailedConnects-before)
		}
		assert.Equal(t, 1, log.Count("\n"), log.String())
	})
}

func TestADialThatHangsDoesNotProlongAnOutage(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	link := testserver.NewLink(t, db)
	g := newGate(t, pg.Config{DSN: link.DSN(), ConnectTimeout: time.Hour})
	assert.Equal(t, 200, g.status("T"))

	hangs := link.Trap("application_name", testserver.HoldMessage) // in the startup message
	db.KillSessions(t, anySession)
	<-hangs
	testserver.Await(t, "the store is back", g.Available)
	link.Restore()
	testserver.Await(t, "the dial that hung is closed", func() bool { return db.Sessions(t, anySession) == 2 })
	assert.Equal(t, 200, g.status("T"))
}

func TestAQueryErrorFailsOnlyItsLookups(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	var log testserver.Log
	g := newGate(t, pg.Config{DSN: db.DSN(), Logger: log.Logger()})
	assert.Equal(t, 200, g.status("T"))

	db.Exec(t, `ALTER VIEW token_auth RENAME TO kept; CREATE VIEW token_auth AS
		SELECT token_hash, token_hash::int::text AS model, provider, expires_at FROM kept`)
	for range 3 {
		_, _, err := g.Lookup(t.Context(), tokenstore.HashToken("T"))
		assert.Equal(t, tokenstore.ErrUnavailable, err)
	}
	assert.Equal(t, 200, g.status("T"), "the cache stays")
	assert.Equal(t, 1, log.Count("lookups fail"))
	assert.Contains(t, log.String(), "invalid input syntax")
	assert.NotContains(t, log.String(), digits("T"))

	db.Exec(t, `DROP VIEW token_auth; ALTER VIEW kept RENAME TO token_auth`)
	assert.Equal(t, 401, g.status("unknown"))
	assert.Equal(t, 1, log.Count("lookups work again"))
	assert.EqualValues(t, 1, g.Stats().Connects)
	assert.EqualValues(t, 3, g.Stats().FailedQueries)
}

func TestLookupsWaitForAnAttemptButNotForTheBackoff(t *testing.T) {
	t.Parallel()
	link := testserver.NewLink(t, newDatabase(t))
	link.Freeze()
	g := newGate(t, pg.Config{DSN: link.DSN(), ConnectTimeout: time.Minute})
	g.Start()
	status := make(chan int)
	go func() { status <- g.status("T") }()
	testserver.Await(t, "the lookup waits", func() bool { return g.Stats().Lookups == 1 && link.Dials() == 1 })
	link.Restore()
	assert.Equal(t, 200, <-status)

	link.Down()
	g.await(t, "T", 503)
	before := link.Dials()
	for range 1000 {
		assert.Equal(t, 503, g.status("T"))
	}
	assert.Less(t, link.Dials()-before, 100, "the store's own few, and none for a lookup")
}

func TestAStandbyIsRefusedUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	primary := testserver.NewPostgres(t)
	first := withTokens(t, primary.Database("postgres"))
	standby := primary.NewStandby(t)
	second := standby.Database("postgres")

	alone := newGate(t, pg.Config{DSN: second.DSN()})
	assert.Equal(t, 503, alone.status("T"))
	listed := newGate(t, pg.Config{DSN: testserver.HostList(second, first)})
	assert.Equal(t, 200, listed.status("T"))
	assert.Equal(t, 2, first.Sessions(t, anySession))

	primary.Stop()
	listed.await(t, "T", 503)
	standby.Promote(t)
	for _, g := range []gate{alone, listed} {
		g.await(t, "T", 200)
	}
	revoke(t, second, "T")
	require.NoError(t, listed.Poll(t.Context()))
	assert.Equal(t, 401, listed.status("T"))
}

func TestAFrozenFirstHostDoesNotHideTheSecond(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	var frozen *testserver.Link
	testserver.Await(t, "a store's first attempt succeeds", func() bool { // the second host may be slow too
		frozen = testserver.NewLink(t, db)
		frozen.Freeze()
		g := newGate(t, pg.Config{DSN: testserver.HostList(frozen.Database, db), ConnectTimeout: time.Second})
		defer g.Close()
		return g.status("T") == 200 && g.Stats().FailedConnects == 0
	})
	assert.Equal(t, 1, frozen.Dials(), "the second connection goes straight to the first one's server")
}

func TestCloseLeavesNothing(t *testing.T) { // TestMain looks for goroutines
	t.Parallel()
	db := newDatabase(t)
	for name, before := range map[string]func(gate, *testserver.Link){
		"never started": func(gate, *testserver.Link) {},
		"connected":     func(g gate, _ *testserver.Link) { g.status("T") },
		"frozen":        func(g gate, link *testserver.Link) { g.status("T"); link.Freeze(); go g.status("other") },
		"connecting":    func(g gate, link *testserver.Link) { link.Freeze(); g.Start() },
		"backing off":   func(g gate, link *testserver.Link) { link.Down(); g.status("T") },
	} {
		link := testserver.NewLink(t, db)
		g := newGate(t, pg.Config{DSN: link.DSN()})
		before(g, link)
		require.NoError(t, g.Close())
		g.Start()
		assert.False(t, g.Available(), name)
		assert.Equal(t, 503, g.status("T"), name)
		link.Restore()
		testserver.Await(t, "the sessions are gone", func() bool { return db.Sessions(t, anySession) == 0 })
	}
}
