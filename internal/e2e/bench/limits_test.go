package bench_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

const limitedUsers = 10_000

func user(i int) string { return fmt.Sprintf("acme/team-%d/user-%d", i%10, i%limitedUsers) }

// limitedProxy is a store with write-behind, and its limiter.
type limitedProxy struct {
	*limit.Limiter
	store *dbi.Store
}

var requestCost = limit.Amount{USD: 0.002, Tokens: 500}

func (p limitedProxy) admit(keyID string) *limit.Hold {
	request := limit.Request{KeyID: keyID, Model: limit.Model{Name: "gpt-4o"}, Worst: limit.Amount{USD: 0.05, Tokens: 5000}}
	return must(p.Admit(context.Background(), request))
}

// serve does for a request all that the meter does with the limiter and the store.
func (p limitedProxy) serve(keyID string) {
	hold := p.admit(keyID)
	must(p.store.Store(context.Background(), usagestore.Event{
		APIKeyID: keyID, Model: "gpt-4o", OK: true, TotalTokens: requestCost.Tokens, CostTotalUSD: requestCost.USD,
	}))
	hold.Settle(requestCost)
}

// limitedFleet is three proxies on a database that has a budget for acme, each of its teams and each
// of their users, and the events of those users over the last 30 days.
type limitedFleet []limitedProxy

func newLimitedFleet(b *testing.B, plain plainStore, rows int) (fleet limitedFleet) {
	const series = "(WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT CAST(i AS BIGINT) AS i FROM n) AS n"
	const days, key = 30 * 86400, "'acme/team-' || (i % 10) || '/user-' || (i % 10000)"
	second := fmt.Sprintf("%d + i * %d / %d", time.Now().Unix()-days, days, rows)
	at := "to_timestamp(" + second + ")"
	if plain.name == "SQLite" {
		at = "strftime('%Y-%m-%dT%H:%M:%SZ', " + second + ", 'unixepoch')"
	}
	plain.exec(`INSERT INTO usage_events (created_at, api_key_id, model, requested_model, ok, total_tokens, cost_total_usd)
		SELECT ` + at + ", " + key + ", 'gpt-4o', 'gpt-4o', true, 500, 0.002 FROM " + fmt.Sprintf(series, rows-1))
	plain.exec("INSERT INTO usage_limits (key_id, unit, per, max) SELECT " + key + ", 'usd', 'month', 1e6 FROM " + fmt.Sprintf(series, limitedUsers-1))
	plain.exec("INSERT INTO usage_limits (key_id, unit, per, max) SELECT 'acme/team-' || i, 'usd', 'month', 1e7 FROM " + fmt.Sprintf(series, 9))
	plain.exec("INSERT INTO usage_limits (key_id, unit, per, max) VALUES ('acme', 'usd', 'month', 1e8)")

	ctx := context.Background()
	for range 3 {
		store := newStore(b, dbi.Config{DSN: plain.dsn, FlushInterval: 100 * time.Millisecond, WriteTimeout: time.Minute})
		check(store.Prepare(ctx))
		check(store.UpdateRollups(ctx, nil))
		limiter := must(limit.New(limit.Config{Ledger: ledger.New(store), Logger: quiet}))
		b.Cleanup(func() { check(limiter.Close(ctx)) })
		check(limiter.Prepare(ctx))
		fleet = append(fleet, limitedProxy{limiter, store})
	}
	if plain.name == "PostgreSQL" {
		plain.exec("VACUUM ANALYZE")
		plain.exec("CHECKPOINT")
	}
	return fleet
}

// during returns the round trips of the first proxy, and the requests that have waited for one.
func (f limitedFleet) during(work func()) (roundTrips, waited float64) {
	before := f[0].Stats()
	work()
	after := f[0].Stats()
	return float64(after.RoundTrips - before.RoundTrips), float64(after.Waited - before.Waited)
}

// rest waits until every lease has gone back.
func (f limitedFleet) rest() {
	for _, p := range f {
		for p.Stats().Leases > 0 {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// cold is the time for a request of a key that has no lease.
func (f limitedFleet) cold(callers int) func() seconds {
	next := 0
	return func() seconds {
		n := 100 * min(callers, 10)
		next += n
		defer f.rest()
		return perOp(n, callers, func(i int) { f[0].serve(user(next + i)) })
	}
}

// hot is the time for a request when all proxies serve one key, until its event is committed.
func (f limitedFleet) hot() seconds {
	const n = 60_000
	key := user(0)
	return timed(func() {
		perOp(n, 24, func(i int) { f[i%len(f)].serve(key) })
		for _, p := range f {
			must(p.store.Flush(context.Background()))
		}
	}) / n
}

// warm is the time to admit and settle a request that a lease covers.
func (f limitedFleet) warm() seconds {
	key := user(0)
	f[0].admit(key).Release()
	return perOp(200_000, 1, func(int) { f[0].admit(key).Settle(requestCost) })
}

func BenchmarkLimits(b *testing.B) {
	onBothBackends(b, func(b *testing.B, plain plainStore, _ func(float64, float64) float64) {
		fleet := newLimitedFleet(b, plain, 10_000)
		warm := interleave(5, fleet.warm)[0]
		row("`Admit` and `Settle` under three nested limits, "+plain.name, duration(warm), "", "", "≤ 1 µs", warm <= 1e-6)

		const requests = 2000
		fleet[0].serve(user(0))
		trips, waited := fleet.during(func() {
			for range requests {
				fleet[0].serve(user(0))
				time.Sleep(2 * time.Millisecond)
			}
		})
		row("Round trips for 100 requests of a warm key, 2 ms apart", fmt.Sprintf("%.2f, and %g on their path", trips*100/requests, waited),
			"", "", "< 1, and 0", trips*100 < requests && waited == 0)

		fleet.rest()
		trips, _ = fleet.during(func() {
			for i := range requests {
				fleet[0].serve(user(i))
				time.Sleep(2 * time.Millisecond)
			}
		})
		row("The same for one request each of 10,000 keys with budgets", fmt.Sprintf("%.0f", trips*100/requests), "", "", "≤ 100", trips < 1.005*requests)
		fleet.rest()
		trips, _ = fleet.during(func() { time.Sleep(5 * time.Second) })
		row("Round trips a second, while those keys are idle", fmt.Sprintf("%.1f", trips/5), "", "", "", true)

		plain.exec("CREATE TABLE budgets (key_id text PRIMARY KEY, spent double precision, max double precision)")
		plain.exec("INSERT INTO budgets VALUES ('hot', 0, 1e6)")
		t := interleave(3, fleet.hot, func() seconds {
			return perOp(2000, 24, func(int) {
				plain.exec("UPDATE budgets SET spent = spent + 0.002 WHERE key_id = 'hot' AND spent + 0.002 <= max")
			})
		})
		compare("One hot key on 3 proxies, with its events, "+plain.name, "a conditional `UPDATE`, and no event", 20, t[0], t[1])
	})
}

func BenchmarkLimitsOnLargeTable(b *testing.B) {
	for _, newPlain := range []func(*testing.B) plainStore{plainPostgres, plainSQLite} {
		plain := newPlain(b)
		b.Run(plain.name, func(b *testing.B) {
			large, small := newLimitedFleet(b, plain, *millions*1_000_000), newLimitedFleet(b, newPlain(b), 10_000)
			for _, c := range []struct {
				name         string
				large, small func() seconds
			}{
				{fmt.Sprintf("A request of a key without a lease, %d million rows, %s", *millions, plain.name), large.cold(1), small.cold(1)},
				{"The same with 100 callers", large.cold(100), small.cold(100)},
				{"`Admit` and `Settle` with a lease, on that table", large.warm, small.warm},
				{"One hot key on 3 proxies, on that table", large.hot, small.hot},
			} {
				t := interleave(5, c.large, c.small)
				atMost(c.name, "on 10,000 rows", 1.2, t[0], t[1])
			}
		})
	}
}
