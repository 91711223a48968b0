package ledger_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/internal/protocol"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestOutage(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	link := testserver.NewLink(t, db.server)
	p := db.newProxy(dbi.Config{DSN: link.DSN()}, limit.Config{})
	p.set(budget("acme", 1))

	link.Down()
	assert.Equal(t, limit.Unavailable, p.serve("acme", 1))
	assert.Equal(t, admitted, p.serve("unlimited", 1))
	assert.NotEmpty(t, p.Stats().LastError)
	assert.Equal(t, limit.Unavailable, db.newProxy(dbi.Config{DSN: link.DSN()}, limit.Config{}).serve("unlimited", 1), "it cannot know")
	open := db.newProxy(dbi.Config{DSN: link.DSN()}, limit.Config{FailOpen: true})
	assert.Equal(t, admitted, open.serve("unlimited", 1))

	link.Restore()
	p.awaitAnswer(admitted, "acme", 1)
	open.awaitAnswer(limit.Spent, "acme", 0.001)
}

func TestLostAnswerCountsRequestsOnce(t *testing.T) {
	for name, fault := range map[string]testserver.Fault{"lost answer": testserver.LoseAnswer, "late message": testserver.DelayMessage} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newPostgres(t, testserver.NewDatabase(t))
			link := testserver.NewLink(t, db.server)
			p := db.newProxy(dbi.Config{DSN: link.DSN()}, limit.Config{})
			p.set(limit.Limit{KeyID: "acme", Unit: limit.Requests, Max: 100, Per: limit.Ever})

			sprung := link.Trap("INSERT INTO usage_limit_counts", fault)
			require.Equal(t, admitted, p.serve("acme", 0))
			<-sprung
			testserver.Await(t, "the request is counted", func() bool { return db.number("SELECT count(*) FROM usage_limit_counts") == 1 })
			link.Restore()
			assert.EqualValues(t, 99, exhaust(t, []*proxy{p}, "acme", 0, limit.UsedUp))
			require.NoError(t, p.Close(t.Context()))
			assert.Equal(t, []float64{100}, db.proxy().used("acme"))
			assert.Zero(t, db.leases())
		})
	}
}

// The standby is promoted while the primary still runs, so it lacks the last leases and limits.
func TestFailoverThatLosesWrites(t *testing.T) {
	t.Parallel()
	primary := testserver.NewPostgres(t)
	old := newPostgres(t, primary.Database("postgres"))
	first := old.proxy()
	first.set(budget("acme", 1))
	require.NoError(t, first.Close(t.Context()))
	require.NoError(t, first.store.Close(t.Context()))
	standby := primary.NewStandby(t)
	standby.Promote(t)
	db := newPostgres(t, standby.Database("postgres"))

	p := db.newProxy(dbi.Config{DSN: testserver.HostList(old.server, db.server)}, limit.Config{})
	p.set(budget("forgotten", 0))
	hold, err := p.Admit(t.Context(), limit.Request{KeyID: "acme", Worst: limit.Amount{USD: 1}})
	require.NoError(t, err)
	require.InDelta(t, 1, old.leases(), 0)

	primary.Crash()
	testserver.Await(t, "the hold is on the new primary", func() bool {
		return db.number("SELECT count(*) FROM usage_limit_leases WHERE amount = 1e9") == 1
	})
	other := db.proxy()
	assert.Equal(t, limit.Busy, other.serve("acme", 0.5))
	p.awaitAnswer(admitted, "forgotten", 0.5)
	hold.Release()
	other.awaitAnswer(admitted, "acme", 0.5)
}

func TestLeaseOfKilledProcessComesBack(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		ctx, books := t.Context(), ledger.New(db.newStore(dbi.Config{}))
		name := protocol.Name{KeyID: "acme", Unit: protocol.USD, Per: "ever"}
		lease := protocol.Lease{Amount: 1e9, Oversize: true, Wants: protocol.WantsRoom}
		write := func(holder string, seq int64) *protocol.Reply {
			reply, err := books.Exchange(ctx, &protocol.Batch{Holder: holder, Write: &protocol.Write{Seq: seq, Claims: []protocol.Claim{{Name: name, Lease: lease}}}})
			require.NoError(t, err)
			return reply
		}
		// pass moves the killed holder's times back, as if so many seconds had passed, and sweeps.
		pass := func(seconds int) protocol.Lease {
			db.exec("UPDATE usage_limit_holders SET expires_at = expires_at - %d, checked_at = checked_at - %[1]d WHERE holder = 'killed'", seconds)
			require.NoError(t, books.Sweep(ctx))
			reply, err := books.Exchange(ctx, &protocol.Batch{Holder: "other", Probes: []protocol.Probe{{Name: name, Period: protocol.Forever}}})
			require.NoError(t, err)
			return reply.Views[0].Others
		}

		write("killed", 1)
		expired := protocol.Lease{Amount: 1e9, Oversize: true}
		assert.Equal(t, expired, pass(86400), "a day in which nobody could sweep is not the grace")
		assert.EqualValues(t, 1, write("killed", 2).Previous)
		assert.Zero(t, db.number("SELECT overdue FROM usage_limit_holders"))
		for range protocol.Grace/protocol.SweepCredit - 1 {
			require.Equal(t, expired, pass(100))
		}
		assert.Zero(t, pass(100))
		assert.Zero(t, db.leases())
		assert.Zero(t, write("killed", 3).Previous, "a holder that was only cut off learns of it")
	})
}

func TestWithoutAutoMigrate(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		events, limits := sql.UsageSQLite, sql.LimitsSQLite
		if db.postgres() {
			events, limits = sql.UsagePostgreSQL, sql.LimitsPostgreSQL
		}
		db.exec("%s", events)
		p := db.newProxy(dbi.Config{DisableAutoMigrate: true}, limit.Config{})
		require.NoError(t, p.store.Prepare(t.Context()))
		assert.ErrorContains(t, p.Prepare(t.Context()), "DisableAutoMigrate is set, so apply the script limits.")
		assert.Equal(t, limit.Unavailable, p.serve("acme", 1))

		db.exec("%s", limits)
		p.set(budget("acme", 1))
		db.exec("%s", limits)
		p.awaitAnswer(admitted, "acme", 1)
		assert.Equal(t, []float64{1}, p.used("acme"), "without rollups the events are read")
	})
}

func TestRoleNeedsOnlyTheListedRights(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	role := db.server.Name + "_proxy"
	db.exec("%s; CREATE ROLE %s LOGIN PASSWORD 'secret'; REVOKE CREATE ON SCHEMA public FROM PUBLIC", sql.UsagePostgreSQL, role)
	db.exec("GRANT SELECT, INSERT ON usage_events TO %s; GRANT USAGE ON usage_events_id_seq TO %[1]s", role)
	p := db.newProxy(dbi.Config{User: role, Password: "secret"}, limit.Config{})
	require.NoError(t, p.store.Prepare(t.Context()), "a store needs no ledger")
	assert.ErrorContains(t, p.Prepare(t.Context()), "apply the script limits.postgresql.sql")

	require.NoError(t, db.newStore(dbi.Config{}).Prepare(t.Context()))
	err := p.Prepare(t.Context())
	assert.ErrorContains(t, err, "grant the rights that it lists")

	db.exec(`GRANT SELECT ON usage_limits, usage_limit_changes, usage_limit_version TO %s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON usage_limit_holders, usage_limit_leases, usage_limit_counts, usage_limit_alerts TO %[1]s`, role)
	assert.ErrorContains(t, p.Set(t.Context(), budget("acme", 1)), "permission denied for table usage_limits")
	db.exec("GRANT INSERT, UPDATE, DELETE ON usage_limits TO %s", role)
	p.set(budget("acme", 1))
	assert.Equal(t, admitted, p.serve("acme", 1))
	assert.Equal(t, limit.Spent, p.serve("acme", 1))
	assert.Equal(t, []float64{1}, p.used("acme"))
	assert.NoError(t, ledger.New(p.store).Sweep(t.Context()))
}

func TestLimitThatCannotBeSummedStopsNoOther(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	owner := db.proxy()
	owner.set(budget("old", 5), limit.Limit{KeyID: "new", Unit: limit.USD, Max: 5, Per: limit.Day})
	_, err := owner.store.Store(t.Context(), usagestore.Event{CreatedAt: time.Now().AddDate(0, -1, 0), APIKeyID: "old", CostTotalUSD: 1})
	require.NoError(t, err)
	_, err = owner.store.Prune(t.Context(), time.Now().AddDate(0, 0, -7))
	require.NoError(t, err)

	role := db.server.Name + "_proxy"
	db.exec(`CREATE ROLE %s LOGIN PASSWORD 'secret'; GRANT ALL ON ALL TABLES IN SCHEMA public TO %[1]s;
		GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO %[1]s; REVOKE ALL ON usage_pruned FROM %[1]s`, role)
	p := db.newProxy(dbi.Config{User: role, Password: "secret"}, limit.Config{})
	assert.Equal(t, limit.Unavailable, p.serve("old", 1))
	assert.Equal(t, admitted, p.serve("new", 1))
	assert.Zero(t, p.Stats().Since, "there has been no outage")
	statuses, err := p.Status(t.Context(), "old")
	require.NoError(t, err)
	assert.Contains(t, statuses[0].Problem, "usage_pruned")

	db.exec("GRANT SELECT ON usage_pruned TO %s", role)
	p.awaitAnswer(admitted, "old", 1)
}

func TestReconnectReadsAllLimitsAgain(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	link := testserver.NewLink(t, db.server)
	p := db.newProxy(dbi.Config{DSN: link.DSN()}, limit.Config{})
	p.set(budget("acme", 0))
	// No trigger notes this, as if the next server had never had the limit.
	db.exec("BEGIN; SET LOCAL session_replication_role = replica; DELETE FROM usage_limits; COMMIT")
	<-link.Trap("usage_limit_version", testserver.LoseAnswer)
	p.awaitAnswer(admitted, "acme", 1)
}
