package ledger_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// database is an empty database of either kind, and a view of it from outside.
type database struct {
	*testing.T
	dsn     string
	server  testserver.Database // of PostgreSQL
	outside *sql.DB
}

func onBothBackends(t *testing.T, test func(*testing.T, *database)) {
	t.Helper()
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		path := filepath.Join(t.TempDir(), "usage.sqlite")
		test(t, (&database{T: t, dsn: "dbi:SQLite:dbname=" + path}).open("sqlite", path+"?_busy_timeout=60000"))
	})
	t.Run("postgresql", func(t *testing.T) { t.Parallel(); test(t, newPostgres(t, testserver.NewDatabase(t))) })
}

func newPostgres(t *testing.T, server testserver.Database) *database {
	return (&database{T: t, dsn: server.DSN(), server: server}).open("pgx", server.DSN())
}

func (db *database) open(driver, dsn string) *database {
	var err error
	db.outside, err = sql.Open(driver, dsn)
	require.NoError(db, err)
	db.Cleanup(func() { _ = db.outside.Close() })
	return db
}

func (db *database) postgres() bool { return db.server.Name != "" }

func (db *database) exec(format string, args ...any) {
	db.Helper()
	_, err := db.outside.Exec(fmt.Sprintf(format, args...))
	require.NoError(db, err)
}

func (db *database) number(query string) (n float64) {
	db.Helper()
	require.NoError(db, db.outside.QueryRow(query).Scan(&n))
	return n
}

func (db *database) spent() float64 {
	return db.number("SELECT COALESCE(sum(cost_total_usd), 0) FROM usage_events")
}

func (db *database) leases() float64 { return db.number("SELECT count(*) FROM usage_limit_leases") }

func (db *database) logger() *slog.Logger { return slog.New(slog.NewTextHandler(db.Output(), nil)) }

func (db *database) newStore(config dbi.Config) *dbi.Store {
	db.Helper()
	config.DSN, config.Logger = cmp.Or(config.DSN, db.dsn), db.logger()
	config.WriteTimeout = cmp.Or(config.WriteTimeout, time.Minute) // for a machine that is busy
	store, err := dbi.New(config)
	require.NoError(db, err)
	db.Cleanup(func() { _ = store.Close(context.Background()) })
	return store
}

// proxy is a store and a limiter, used as the meter uses them.
type proxy struct {
	*limit.Limiter
	t     *testing.T
	store *dbi.Store
}

func (db *database) newProxy(usage dbi.Config, limits limit.Config) *proxy {
	db.Helper()
	store := db.newStore(usage)
	limits.Ledger, limits.Logger = ledger.New(store), cmp.Or(limits.Logger, db.logger())
	limiter, err := limit.New(limits)
	require.NoError(db, err)
	db.Cleanup(func() { _ = limiter.Close(context.Background()) })
	return &proxy{limiter, db.T, store}
}

func (db *database) proxy() *proxy { return db.newProxy(dbi.Config{}, limit.Config{}) }

func (p *proxy) set(limits ...limit.Limit) {
	p.t.Helper()
	for _, l := range limits {
		require.NoError(p.t, p.Set(p.t.Context(), l))
	}
}

// budget never resets, so that no test depends on the time of day.
func budget(keyID string, usd float64) limit.Limit {
	return limit.Limit{KeyID: keyID, Unit: limit.USD, Max: usd, Per: limit.Ever}
}

const admitted limit.Reason = "admitted"

// serve runs a request that costs its worst case.
func (p *proxy) serve(keyID string, usd float64) limit.Reason {
	cost := limit.Amount{USD: usd, Tokens: 10}
	hold, err := p.Admit(context.Background(), limit.Request{KeyID: keyID, Model: limit.Model{Name: "m"}, Worst: cost})
	if refusal, ok := errors.AsType[*limit.Refusal](err); ok {
		return refusal.Reason
	}
	ctx, done, err := p.store.Track(context.Background(), func() usagestore.Event { return usagestore.Event{} })
	if err == nil {
		defer done()
		_, err = p.store.Store(ctx, usagestore.Event{APIKeyID: keyID, Model: "m", CostTotalUSD: usd, TotalTokens: 10})
	}
	hold.Settle(cost)
	if err != nil {
		return limit.Reason(err.Error())
	}
	return admitted
}

// awaitAnswer repeats a request until it gets one answer.
func (p *proxy) awaitAnswer(want limit.Reason, keyID string, usd float64) {
	p.t.Helper()
	testserver.Await(p.t, "a request is "+string(want), func() bool { return p.serve(keyID, usd) == want })
}

func (p *proxy) used(keyID string) (used []float64) {
	p.t.Helper()
	statuses, err := p.List(p.t.Context(), keyID)
	require.NoError(p.t, err)
	for _, s := range statuses {
		used = append(used, s.Used)
	}
	return used
}
