package bench_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

const tokenRows = 100_000

func tokenText(i int) string { return fmt.Sprintf("tg_%026d", i) }

func tokenRequests(n int) []*http.Request {
	requests := make([]*http.Request, n)
	for i := range requests {
		requests[i] = &http.Request{Header: http.Header{
			"Authorization": {"Bearer " + tokenText(i)}, "Content-Type": {"application/json"}, "User-Agent": {"bench"}, "Accept": {"*/*"},
		}}
	}
	return requests
}

// tokenDatabase has the shipped table, with tokenRows tokens.
func tokenDatabase(b *testing.B) testserver.Database {
	b.Helper()
	db := testserver.NewPostgres(b, "fsync=on").Database("postgres")
	db.Exec(b, sql.Tokens)
	db.Exec(b, `INSERT INTO access_tokens SELECT encode(sha256(('tg_' || lpad(i::text, 26, '0'))::bytea), 'hex'),
		'gpt-4o-mini', 'openai', 'customer-' || i, now() + '1 day' FROM generate_series(0, $1 - 1) i`, tokenRows)
	db.Exec(b, "VACUUM ANALYZE")
	return db
}

func pgStore(b *testing.B, db testserver.Database) *pg.Store {
	b.Helper()
	store := must(pg.New(pg.Config{DSN: db.DSN(), Logger: quiet}))
	b.Cleanup(func() { check(store.Close()) })
	return store
}

func identifier(config authorizer.Config, requests []*http.Request) (*authorizer.Authorizer, func(int)) {
	auth := must(authorizer.New(config))
	return auth, func(i int) {
		if _, err := auth.Identify(requests[i%len(requests)], authorizer.ActionChat); err != nil {
			panic(err)
		}
	}
}

func BenchmarkCachedToken(b *testing.B) {
	const tokens = 10_000
	requests, inMemory := tokenRequests(tokens), memory.New()
	var floor sync.Map
	texts := make([][]byte, tokens)
	for i := range tokens {
		row := tokenstore.Row{Model: "m", Expires: time.Now().Add(time.Hour)}
		inMemory.Add(tokenText(i), row)
		texts[i] = []byte(tokenText(i))
		floor.Store(sha256.Sum256(texts[i]), &row)
	}
	baseline := func(i int) {
		if row, ok := floor.Load(sha256.Sum256(texts[i%tokens])); !ok || !time.Now().Before(row.(*tokenstore.Row).Expires) {
			panic("not found")
		}
	}
	_, overMemory := identifier(authorizer.Config{Store: inMemory}, requests)
	_, overPostgres := identifier(authorizer.Config{Store: pgStore(b, tokenDatabase(b))}, requests)

	for _, cores := range []int{1, runtime.NumCPU()} {
		run := func(op func(int)) func() seconds { return func() seconds { return perOp(300_000, cores, op) } }
		t := interleave(15, run(overMemory), run(overPostgres), run(baseline))
		where := map[bool]string{true: "1 core", false: "all cores"}[cores == 1]
		atMost("`Identify`, cached, "+where+", memory store", "SHA-256, clock, `sync.Map`", 1.25, t[0], t[2])
		atMost("`Identify`, cached, "+where+", PostgreSQL store", "the same", 1.5, t[1], t[2])
	}
	allocations := testing.AllocsPerRun(10_000, func() { overPostgres(7) })
	row("`Identify`, cached, allocations", fmt.Sprint(allocations), "", "", "0", allocations == 0)
}

func BenchmarkUncachedToken(b *testing.B) {
	const query = `SELECT model, provider, key_id, expires_at FROM token_auth WHERE token_hash = $1 AND expires_at > now()`
	db, ctx := tokenDatabase(b), context.Background()
	requests := tokenRequests(tokenRows)
	_, identify := identifier(authorizer.Config{Store: pgStore(b, db), DisableCache: true}, requests)
	ours := func(int) { identify(rand.N(tokenRows)) }
	plain := func(queryRow func(context.Context, string, ...any) pgx.Row) func(int) {
		return func(int) {
			var r tokenstore.Row
			token := strings.TrimPrefix(requests[rand.N(tokenRows)].Header.Get("Authorization"), "Bearer ")
			check(queryRow(ctx, query, tokenstore.HashToken(token).Hex()).Scan(&r.Model, &r.Provider, &r.KeyID, &r.Expires))
		}
	}
	pool := must(pgxpool.New(ctx, db.DSN()+" pool_max_conns=8"))
	defer pool.Close()
	run := func(n, callers int, op func(int)) func() seconds {
		return func() seconds { return perOp(n, callers, op) }
	}

	t := interleave(11, run(30_000, 64, ours), run(10_000, 64, plain(pool.QueryRow)))
	compare("Uncached tokens, 64 callers, 100,000 rows", "pgxpool of 8", 2.5, t[0], t[1])
	t = interleave(11, run(3000, 1, ours), run(3000, 1, plain(db.Connect(b).QueryRow)))
	compare("Uncached token, 1 caller", "one connection", 0.7, t[0], t[1])
}

// overheard signals each time that its listener has had an invalidation.
type overheard struct {
	*pg.Store
	heard chan struct{}
}

func (o overheard) OnInvalidate(listener func(tokenstore.Invalidation)) {
	o.Store.OnInvalidate(func(inv tokenstore.Invalidation) {
		listener(inv)
		o.heard <- struct{}{}
	})
}

func BenchmarkRevocation(b *testing.B) {
	const revoke = `DELETE FROM access_tokens WHERE token_hash = $1`
	db, ctx := tokenDatabase(b), context.Background()
	admin, requests, store := db.Connect(b), tokenRequests(tokenRows), overheard{pgStore(b, db), make(chan struct{}, 3000)}
	auth, identify := identifier(authorizer.Config{Store: store}, requests)

	before := liveHeap()
	perOp(tokenRows, 64, identify)
	size := (liveHeap() - before) / float64(auth.Stats().CacheSize)
	row("Memory for each of 100,000 cached tokens", fmt.Sprintf("%.0f B", size), "", "", "≤ 250 B", size <= 250)

	// From the sending of COMMIT, so with its fsync.
	var delays []seconds
	for i := tokenRows - 2000; i < tokenRows; i++ {
		identify(i)
		tx := must(admin.Begin(ctx))
		must(tx.Exec(ctx, revoke, tokenstore.HashToken(tokenText(i)).Hex()))
		delays = append(delays, timed(func() {
			check(tx.Commit(ctx))
			<-store.heard
			if _, err := auth.Identify(requests[i], authorizer.ActionChat); err == nil {
				b.Fatal("a revoked token was admitted")
			}
		}))
	}
	p99 := quantile(delays, 0.99)
	row("From sending COMMIT to refusal, median and p99", duration(quantile(delays, 0.5))+", "+duration(p99), "", "", "p99 < 2 ms", p99 < 2e-3)

	// The cache starts empty, and must fill while its lookups cross the revocations.
	link := testserver.NewLink(b, db)
	link.SetLatency(20 * time.Millisecond)
	auth, identify = identifier(authorizer.Config{Store: pgStore(b, link.Database)}, requests)
	var revoker sync.WaitGroup
	revoker.Go(func() {
		tick := time.NewTicker(20 * time.Millisecond)
		defer tick.Stop()
		for i := 10_000; i < 10_250; i++ {
			<-tick.C
			must(admin.Exec(ctx, revoke, tokenstore.HashToken(tokenText(i)).Hex()))
		}
	})
	perOp(10_000, 500, identify)
	start := auth.Stats()
	for began := time.Now(); time.Since(began) < 3*time.Second; time.Sleep(time.Millisecond) {
		for range 20 {
			identify(rand.N(10_000))
		}
	}
	end := auth.Stats()
	revoker.Wait()
	hits, misses := float64(end.CacheHits-start.CacheHits), float64(end.CacheMisses-start.CacheMisses)
	rate := 100 * hits / (hits + misses)
	row("Hit rate over a 20 ms link, while 50 other tokens are revoked a second", fmt.Sprintf("%.2f%%", rate), "", "", "> 99%", rate > 99)
}

func BenchmarkPatterns(b *testing.B) {
	var patterns []string
	for i := range 100 {
		patterns = append(patterns, fmt.Sprintf("*sonnet*-%d-*", i))
	}
	models := tokenstore.NewModels(patterns...)
	t := interleave(15, func() seconds {
		return perOp(100_000, 1, func(int) {
			if !models.Allows("claude-sonnet-99-20250929") {
				b.Error("refused")
			}
		})
	})
	row("A model that matches the last of 100 patterns", duration(t[0]), "", "", "< 2 µs", t[0] < 2e-6)
}

// BenchmarkTokenUpgrade upgrades the first release's table while it is in use.
func BenchmarkTokenUpgrade(b *testing.B) {
	db, ctx := testserver.NewPostgres(b, "fsync=on").Database("postgres"), context.Background()
	db.Exec(b, string(must(os.ReadFile(filepath.Join(program.Root(), "tokenstore", "pg", "testdata", "released.sql")))))
	db.Exec(b, `INSERT INTO access_tokens SELECT encode(sha256(i::text::bytea), 'hex') AS hash, 'm', NULL, 'team' || i / 100 || '/' || i, 'infinity'
		FROM generate_series(1, 1000000) i ORDER BY hash`)
	db.Exec(b, "VACUUM ANALYZE")
	db.Exec(b, "CHECKPOINT")
	store, writer := pgStore(b, db), db.Connect(b)
	admin := must(pg.NewAdmin(pg.Config{DSN: db.DSN(), Logger: quiet}))
	defer admin.Close()
	check(store.Poll(ctx))

	running, stop := context.WithCancel(ctx)
	var longest seconds
	var load sync.WaitGroup
	load.Go(func() {
		for i := 0; running.Err() == nil; i++ {
			hash := tokenstore.HashToken(tokenText(i))
			longest = max(longest, timed(func() {
				must(writer.Exec(ctx, `INSERT INTO access_tokens VALUES ($1, 'm', NULL, NULL, 'infinity')`, hash.Hex()))
				_, _, err := store.Lookup(ctx, hash)
				check(err)
			}))
		}
	})
	migration := timed(func() { check(admin.Migrate(ctx)) })
	stop()
	load.Wait()
	row("`Migrate` of a million tokens, and the longest insert and lookup meanwhile", duration(migration)+", "+duration(longest), "", "", "< 0.5 s", longest < 0.5)

	list := func() { must(admin.List(ctx, "team77")) }
	row("`List` of 100 tokens among a million, the first time and later", duration(timed(list))+", "+duration(timed(list)), "", "", "", true)
}

// BenchmarkTokenRecovery times how long tokens are refused after an outage has ended.
func BenchmarkTokenRecovery(b *testing.B) {
	link := testserver.NewLink(b, tokenDatabase(b))
	store := pgStore(b, link.Database)
	check(store.Poll(context.Background()))
	var longest seconds
	for range 3 {
		failures := store.Stats().FailedConnects
		link.Down()
		// The worst moment for the database to return is just after an attempt.
		testserver.Await(b, "three attempts have failed", func() bool { return store.Stats().FailedConnects >= failures+3 })
		link.Restore()
		longest = max(longest, timed(func() { testserver.Await(b, "the store is back", store.Available) }))
	}
	row("From the database's return to the first answer, at worst", duration(longest), "", "", "< 2 s", longest < 2)
}
