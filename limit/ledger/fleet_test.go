package ledger_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// exhaust sends requests from many clients on each proxy, until each has got the answer last.
func exhaust(t *testing.T, proxies []*proxy, keyID string, usd float64, last limit.Reason) (served int64) {
	var clients sync.WaitGroup
	var count atomic.Int64
	for i := range 20 * len(proxies) {
		clients.Go(func() {
			for p := proxies[i%len(proxies)]; ; {
				switch answer := p.serve(keyID, usd); answer {
				case admitted:
					count.Add(1)
				case limit.Busy:
				default:
					assert.Equal(t, last, answer)
					return
				}
			}
		})
	}
	clients.Wait()
	return count.Load()
}

// fleet returns proxies with each kind of store, which know the limits.
func (db *database) fleet(dsn string, limits ...limit.Limit) (proxies []*proxy) {
	for _, usage := range []dbi.Config{{}, {FlushInterval: 50 * time.Millisecond}, {FlushInterval: 10 * time.Millisecond, SpoolDir: db.TempDir()}} {
		usage.DSN = dsn
		p := db.newProxy(usage, limit.Config{})
		p.set(limits...)
		proxies = append(proxies, p)
	}
	return proxies
}

func checkFleetKeepsLimits(t *testing.T, db *database, dsn string) {
	proxies := db.fleet(dsn, budget("acme", 1), budget("acme/search", 100),
		limit.Limit{KeyID: "counted", Unit: limit.Requests, Max: 100, Per: limit.Ever},
		limit.Limit{KeyID: "wordy", Unit: limit.Tokens, Max: 495, Per: limit.Ever})

	assert.EqualValues(t, 34, exhaust(t, proxies, "acme/search/alice", 0.03, limit.Spent), "the last one passes the budget")
	assert.EqualValues(t, 100, exhaust(t, proxies, "counted/x", 0, limit.UsedUp))
	assert.EqualValues(t, 50, exhaust(t, proxies, "wordy", 0, limit.UsedUp))

	for _, p := range proxies {
		require.NoError(t, p.Close(t.Context()))
	}
	assert.Zero(t, db.leases())
	assert.Equal(t, []float64{1.02, 1.02, 100, 500}, db.proxy().used(""))
}

func TestFleetKeepsLimits(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) { checkFleetKeepsLimits(t, db, db.dsn) })
}

func TestFleetKeepsLimitsThroughPgBouncer(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	checkFleetKeepsLimits(t, db, testserver.NewPgBouncer(t, db.server, "transaction").DSN())
}

func TestFleetKeepsLimitsOverSlowLink(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.server.Exec(t, "ALTER DATABASE "+db.server.Name+" SET default_transaction_isolation = serializable")
	link := testserver.NewLink(t, db.server)
	link.SetLatency(20 * time.Millisecond)
	checkFleetKeepsLimits(t, db, link.DSN())
}

func TestColdKeysShareRoundTrips(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		const keys = 300
		require.NoError(t, db.newStore(dbi.Config{}).Prepare(t.Context()))
		db.exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
			INSERT INTO usage_limits (key_id, unit, per, max) SELECT 'user/' || i, 'usd', 'ever', 1 FROM n`, keys)
		p := db.proxy()
		var clients sync.WaitGroup
		for i := range keys {
			clients.Go(func() { assert.Equal(t, admitted, p.serve(fmt.Sprint("user/", i+1), 0.25)) })
		}
		clients.Wait()
		assert.Less(t, p.Stats().RoundTrips, int64(keys/2))

		testserver.Await(t, "the idle leases are back", func() bool { return db.leases() == 0 })
		used := p.used("user")
		require.Len(t, used, keys)
		for _, usd := range used {
			require.InDelta(t, 0.25, usd, 0)
		}
	})
}

func TestCostStaysOnLeaseUntilCommitted(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		behind, other := db.newProxy(dbi.Config{FlushInterval: time.Hour}, limit.Config{}), db.proxy()
		behind.set(budget("acme", 1))
		require.Equal(t, admitted, behind.serve("acme", 0.5))
		require.Equal(t, admitted, behind.serve("acme", 0.5))
		assert.Equal(t, limit.Spent, behind.serve("acme", 0.5))

		assert.Equal(t, limit.Busy, other.serve("acme", 0.5))
		assert.Zero(t, db.spent(), "nothing forces a flush")
		_, err := behind.store.Flush(t.Context())
		require.NoError(t, err)
		assert.Equal(t, limit.Spent, other.serve("acme", 0.5))
		testserver.Await(t, "the lease is back", func() bool { return db.leases() == 0 })
	})
}

func TestCostStaysOnLeaseWhileSpooledOrHeld(t *testing.T) {
	for name, spooled := range map[string]bool{"spooled": true, "held": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newPostgres(t, testserver.NewDatabase(t))
			var usage dbi.Config
			if spooled {
				usage.SpoolDir = t.TempDir()
			}
			p, other := db.newProxy(usage, limit.Config{}), db.proxy()
			p.set(budget("acme", 1))
			// Inserts now fail as in an outage, while the ledger works.
			db.exec(`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE disk_full; END$$;
				CREATE TRIGGER refuse BEFORE INSERT ON usage_events EXECUTE FUNCTION refuse()`)
			require.Equal(t, admitted, p.serve("acme", 1))

			assert.Equal(t, limit.Busy, other.serve("acme", 0.5))
			require.NoError(t, p.Prepare(t.Context()), "the writer's outage is not the ledger's")
			assert.InDelta(t, 1e9, db.number("SELECT sum(amount) FROM usage_limit_leases"), 0)
			db.exec("DROP TRIGGER refuse ON usage_events")
			testserver.Await(t, "the lease is back", func() bool { return db.leases() == 0 })
			assert.InDelta(t, 1, db.spent(), 0)
			assert.Equal(t, limit.Spent, other.serve("acme", 0.5))
		})
	}
}

func TestChangesBySQLBind(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		var log testserver.Log
		p := db.newProxy(dbi.Config{}, limit.Config{Logger: log.Logger()})
		require.Equal(t, admitted, p.serve("acme", 1))

		db.exec("INSERT INTO usage_limits (key_id, unit, per, max) VALUES ('acme', 'USD', 'Ever', 1)")
		p.awaitAnswer(limit.Spent, "acme", 0.001)
		db.exec("UPDATE usage_limits SET max = 1000 WHERE unit = 'usd'")
		p.awaitAnswer(admitted, "acme", 0.001)
		db.exec("UPDATE usage_limits SET max = 0.5")
		p.awaitAnswer(limit.Spent, "acme", 0.001)
		db.exec("UPDATE usage_limits SET key_id = 'other', max = 0")
		p.awaitAnswer(admitted, "acme", 0.001)
		assert.Equal(t, limit.Spent, p.serve("other", 0.001))
		db.exec("%s usage_limits", map[bool]string{true: "TRUNCATE", false: "DELETE FROM"}[db.postgres()])
		p.awaitAnswer(admitted, "other", 0.001)

		db.exec(`INSERT INTO usage_limits (key_id, unit, per, max, zone)
			VALUES ('lost', 'usd', 'day', 0, 'Mars/Olympus'), ('tokyo', 'usd', 'day', 1, 'asia/tokyo')`)
		p.awaitAnswer(limit.Spent, "lost", 0.001)
		assert.Equal(t, admitted, p.serve("tokyo", 0.001))
		statuses, err := p.List(t.Context(), "")
		require.NoError(t, err)
		assert.Contains(t, statuses[0].Problem, "Mars/Olympus")
		assert.Equal(t, "Asia/Tokyo", statuses[1].Resets.Location().String())
		assert.Equal(t, 1, p.Stats().Problems)
		testserver.Await(t, "the zone is logged", func() bool { return log.Count("Mars/Olympus") == 1 })

		for row, constraint := range map[string]string{
			"'a', 'eur', 'day', 1": "unit_is", "'a', 'usd', 'year', 1": "per_is", "'a', 'usd', 'day', -1": "max_is",
			"'a', 'usd', 'day', 'NaN'": "max_is", "'a/', 'usd', 'day', 1": "key_id_is", "'a/*', 'usd', 'day', 1": "key_id_is",
		} {
			_, err := db.outside.Exec("INSERT INTO usage_limits (key_id, unit, per, max) VALUES (" + row + ")")
			assert.ErrorContains(t, err, constraint)
		}
	})
}

func TestNamesStayText(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		p := db.proxy()
		for _, key := range []string{`o'neil\'); DROP TABLE usage_limits; --`, "100%s_$1?", "日本/東京"} {
			limits := []limit.Limit{{KeyID: key, Model: "M*", Unit: limit.USD, Max: 1, Per: limit.Ever}, {KeyID: key, Model: key, Unit: limit.Requests, Max: 1e18, Per: limit.Ever}}
			p.set(limits...)
			assert.Equal(t, admitted, p.serve(key+"/x", 1))
			assert.Equal(t, limit.Spent, db.proxy().serve(key, 1))
			statuses, err := p.Status(t.Context(), key+"/x")
			require.NoError(t, err)
			assert.ElementsMatch(t, []limit.Status{{Limit: limits[0], Used: 1}, {Limit: limits[1]}}, statuses)
			assert.NoError(t, p.Delete(t.Context(), limits[0]))
			assert.ErrorIs(t, p.Delete(t.Context(), limits[0]), limit.ErrNotFound)
		}
	})
}

func TestThresholdIsReportedOnceForFleet(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		reached := make(chan float64, 100)
		var proxies []*proxy
		for range 3 {
			p := db.newProxy(dbi.Config{}, limit.Config{OnThreshold: func(_ limit.Status, threshold float64) { reached <- threshold }})
			p.set(budget("acme", 1))
			proxies = append(proxies, p)
		}
		_, err := proxies[0].store.Store(t.Context(), usagestore.Event{APIKeyID: "acme/earlier", CostTotalUSD: 0.5})
		require.NoError(t, err)
		assert.EqualValues(t, 17, exhaust(t, proxies, "acme", 0.03, limit.Spent))
		for _, p := range proxies {
			require.NoError(t, p.Close(t.Context()))
		}
		require.Len(t, reached, 2)
		assert.ElementsMatch(t, []float64{0.8, 1}, []float64{<-reached, <-reached})
	})
}
