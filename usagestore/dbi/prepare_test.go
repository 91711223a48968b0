package dbi_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func (db *database) indexes() int {
	return db.number("SELECT count(*) FROM " + db.pick("sqlite_master WHERE name", "pg_indexes WHERE indexname") + " LIKE 'usage_events_%_idx'")
}

func TestAnOlderTableGetsWhatItLacks(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		newer := regexp.MustCompile(`(?m)^ +requested_model .*\n|(?s:,\n +-- From here on.*?(\n\);))|^(CREATE INDEX|ALTER TABLE).*`)
		db.exec(newer.ReplaceAllString(db.pick(sql.UsageSQLite, sql.UsagePostgreSQL), "$1"),
			"INSERT INTO usage_events (created_at, model, total_tokens) VALUES ('2026-01-01T00:00:00Z', 'old', 5)")
		require.Len(t, db.rows()[0], 22)

		untouched := db.newStore(dbi.Config{DisableAutoMigrate: true})
		require.ErrorContains(t, untouched.Prepare(t.Context()), "lacks the column requested_model")
		require.Len(t, db.rows()[0], 22)

		var stores sync.WaitGroup
		for i := range 8 {
			store := db.newStore(dbi.Config{})
			stores.Go(func() {
				_, err := store.Store(t.Context(), event(i))
				assert.NoError(t, err)
			})
		}
		stores.Wait()
		rows := db.rows()
		assert.Len(t, rows, 9)
		assert.Len(t, rows[0], 33)
		assert.Equal(t, "old", rows[0]["model"])
		assert.Nil(t, rows[0]["pages"])
		assert.Equal(t, 5, db.indexes())
	})
}

func TestTheShippedSchemaIsCompleteAndThenNeedsNoDDL(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.exec(dbi.ShippedSchema(db.backend), db.pick("PRAGMA journal_mode = WAL", "SELECT"))
		release := db.lock() // any DDL would wait for it
		store := db.newStore(dbi.Config{})
		require.NoError(t, store.Prepare(t.Context()))
		release()
		storeAll(t, store, event(1))
		assert.Len(t, db.rows()[0], 33, "and has no column that an event lacks")
	})
	assert.Empty(t, dbi.ShippedSchema("oracle"))
}

func TestSchemaFile(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		path := filepath.Join(t.TempDir(), "schema.sql")
		config := dbi.Config{SchemaFile: path, SpoolDir: db.spool}
		require.ErrorIs(t, db.newStore(config).Prepare(t.Context()), os.ErrNotExist)

		require.NoError(t, os.WriteFile(path, []byte("\ufeffBEGIN;\r\n-- it's ours; really\r\n"+
			`CREATE TABLE usage_events (id `+db.pick("INTEGER", "serial")+` PRIMARY KEY, created_at `+db.pick("TEXT", "timestamptz")+`,
				note text DEFAULT 'a;b -- c', cost_total_usd numeric(12, 6)); /* one; more */
			CREATE INDEX "By Pages" ON usage_events (pages);
			create table audit (request_id text);`+db.pick(
			`CREATE TRIGGER IF NOT EXISTS audited AFTER INSERT ON usage_events BEGIN
				INSERT INTO audit VALUES (CASE WHEN 1 THEN NEW.request_id END); SELECT 1; END;`,
			`CREATE OR REPLACE FUNCTION audited() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN
				INSERT INTO audit VALUES (NEW.request_id || E'\';'); RETURN NULL; END $f$;
			CREATE OR REPLACE TRIGGER audited AFTER INSERT ON usage_events FOR EACH ROW EXECUTE FUNCTION audited();`)+
			"\r\nCOMMIT -- no semicolon"), 0o600))
		for i := range 2 {
			store := db.newStore(config)
			require.NoError(t, store.Prepare(t.Context()))
			storeAll(t, store, event(i))
			report, err := store.Report(t.Context(), usagestore.Filter{})
			require.NoError(t, err)
			assert.InDelta(t, 0.25*float64(i+1), report.Totals.TotalCostUSD, 0)
		}
		assert.Equal(t, 2, db.number("SELECT count(*) FROM audit"))
		assert.Equal(t, "a;b -- c", db.rows()[0]["note"])

		require.NoError(t, os.WriteFile(path, []byte("CREATE NONSENSE"), 0o600))
		require.ErrorContains(t, db.newStore(config).Prepare(t.Context()), "NONSENSE")
		assert.True(t, storeAll(t, db.newStore(config), event(2)).Spooled, "a broken schema is no fault of the event")
	})
}

// exercise sends events along every path to the table.
func (db *database) exercise(config dbi.Config) {
	db.Helper()
	db.refuse()
	config.SpoolDir, config.FlushInterval = db.spool, time.Hour
	store := db.newStore(config)
	require.NoError(db, store.Prepare(db.Context()))
	bad := event(99)
	bad.Model = "bad"
	storeAll(db.T, store, append(events(0, 10), bad)...)
	assert.Equal(db, usagestore.FlushResult{Written: 10, Lost: 1}, flush(db.T, store))

	db.writeSpool(aFile, linesOf(events(5, 15)...))
	storeAll(db.T, store, event(15))
	flush(db.T, store) // a write that succeeds starts a replay
	db.awaitReplay(store)

	report, err := store.Report(db.Context(), usagestore.Filter{Since: someTime, Model: "m1"})
	require.NoError(db, err)
	assert.EqualValues(db, 8, report.Totals.Requests)
	db.assertOnceEach(16)
}

func TestARoleWithTheLeastRights(t *testing.T) {
	for _, rowSecurity := range []bool{false, true} {
		db := newPostgres(t, testserver.NewDatabase(t))
		db.migrate()
		role := "writer_" + db.server.Name
		db.exec(fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD 'hunter2'; GRANT INSERT, SELECT ON usage_events TO %[1]s;
			GRANT USAGE ON SEQUENCE usage_events_id_seq TO %[1]s; ALTER ROLE %[1]s SET default_transaction_isolation = serializable`, role))
		if rowSecurity {
			db.exec(`ALTER TABLE usage_events ENABLE ROW LEVEL SECURITY; CREATE POLICY everyone ON usage_events 
				USING (true) WITH CHECK (model <> 'bad')`)
		}
		t.Setenv("USAGE_PASSWORD", "hunter2")
		db.exercise(dbi.Config{User: role, PasswordEnv: "USAGE_PASSWORD", DisableAutoMigrate: !rowSecurity})
	}
}

func TestThroughPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	config := dbi.Config{DSN: testserver.NewPgBouncer(t, db.server, "transaction").DSN()}

	config.DisableAutoMigrate = true
	store := db.newStore(config)
	for range 3 {
		_, err := store.Store(t.Context(), event(1))
		require.ErrorContains(t, err, "no table usage_events")
	}
	config.DisableAutoMigrate = false
	require.NoError(t, db.newStore(config).Prepare(t.Context()))
	db.exercise(config)
}

func TestNoPasswordIsShown(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	var log testserver.Log
	config := dbi.Config{
		DSN: db.dsn + " password = hunter2-dsn", User: "nobody", Password: "hunter2-own",
		Logger: log.Logger(), OnLost: func(usagestore.Event, error) {},
	}
	store := db.newStore(config)
	_, err := store.Store(t.Context(), event(1))
	require.ErrorContains(t, err, "password authentication failed")
	for _, value := range []any{config, &config, store, store.Stats(), err} {
		fmt.Fprintf(&log, "%v %+v %#v %s", value, value, value, value)
		log.Logger().Info("text", "value", value)
		slog.New(slog.NewJSONHandler(&log, nil)).Info("JSON", "value", value)
	}
	assert.Contains(t, log.String(), `"User":"nobody"`)
	assert.NotContains(t, log.String(), "hunter2")
}

func TestSQLitePaths(t *testing.T) {
	t.Parallel()
	for _, config := range []func(string) dbi.Config{
		func(path string) dbi.Config { return dbi.Config{Path: path} },
		func(path string) dbi.Config { return dbi.Config{Path: path, Backend: "SQLite"} },
		func(path string) dbi.Config { return dbi.Config{Path: path, DSN: "dbi:SQLite:dbname=" + path} },
		func(path string) dbi.Config { return dbi.Config{DSN: "DBI:sqlite:database=" + path + ";x=1\r\n"} },
		func(path string) dbi.Config { return dbi.Config{DSN: "dbi:SQLite:" + path} },
	} {
		path := filepath.Join(t.TempDir(), "new dir", "a?b#c%41.db")
		patient := config(path)
		patient.WriteTimeout = time.Minute
		store, err := dbi.New(patient)
		require.NoError(t, err)
		assert.NoDirExists(t, filepath.Dir(path), "New does no I/O")
		storeAll(t, store, event(1))
		require.NoError(t, store.Close(t.Context()))
		assert.FileExists(t, path)
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	for want, config := range map[string]dbi.Config{
		"Config.DSN or Config.Path is required": {Backend: dbi.PostgreSQL},
		"Config.DSN is none of":                 {DSN: "mysql://u:hunter2@db"},
		"Config.DSN: invalid port":              {DSN: "password=hunter2 port=x"},
		"Config.Backend is neither":             {Path: "x", Backend: "oracle"},
		"Config.Backend is postgresql":          {Path: "x", Backend: "postgres"},
		"Config.Path is for SQLite":             {Path: "x", DSN: "host=db"},
		"name different files":                  {Path: "x", DSN: "dbi:SQLite:dbname=y"},
		"Config.Path must be a file":            {DSN: "dbi:SQLite:dbname=:memory:"},
		"not a URL":                             {Path: "postgres://u:hunter2@db"},
		"Config.FlushInterval":                  {Path: "x", FlushInterval: -1},
		"Config.WriteTimeout":                   {Path: "x", WriteTimeout: -1},
		"Config.MaxQueued":                      {Path: "x", MaxQueued: -1},
	} {
		_, err := dbi.New(config)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
