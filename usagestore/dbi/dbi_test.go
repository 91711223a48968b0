package dbi_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(childVariable); job != "" {
		runChild(job)
	}
	testserver.Main(m)
}

// database is an empty database of either kind, and a view of it from outside.
type database struct {
	*testing.T
	backend dbi.Backend
	dsn     string
	server  testserver.Database // of PostgreSQL
	path    string              // of SQLite
	outside *sql.DB
	spool   string // a directory that does not exist yet

	// noFolds keeps new stores from updating the rollups in the background. That work could
	// spring a trap, wait for a lock or log a line that a test takes for its own.
	noFolds bool
}

func onBothBackends(t *testing.T, test func(*testing.T, *database)) {
	t.Helper()
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); test(t, newSQLite(t)) })
	t.Run("postgresql", func(t *testing.T) { t.Parallel(); test(t, newPostgres(t, testserver.NewDatabase(t))) })
}

func newSQLite(t *testing.T) *database {
	t.Helper()
	path := filepath.Join(t.TempDir(), "usage.sqlite")
	return open(&database{T: t, backend: dbi.SQLite, dsn: "dbi:SQLite:dbname=" + path, path: path}, "sqlite", path+"?_busy_timeout=60000")
}

func newPostgres(t *testing.T, server testserver.Database) *database {
	t.Helper()
	return open(&database{T: t, backend: dbi.PostgreSQL, dsn: server.DSN(), server: server}, "pgx", server.DSN()+" default_query_exec_mode=describe_exec")
}

func open(db *database, driver, dsn string) *database {
	var err error
	db.outside, err = sql.Open(driver, dsn)
	require.NoError(db, err)
	db.Cleanup(func() { _ = db.outside.Close() })
	db.spool = filepath.Join(db.TempDir(), "var", "spool")
	return db
}

// newStore returns a store that has not been used.
func (db *database) newStore(config dbi.Config) *dbi.Store {
	db.Helper()
	config.DSN = cmp.Or(config.DSN, db.dsn)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(db.Output(), nil)))
	config.WriteTimeout = cmp.Or(config.WriteTimeout, time.Minute) // for a machine that is busy
	store, err := dbi.New(config)
	if errors.Is(err, errors.ErrUnsupported) {
		db.Skip(err)
	}
	require.NoError(db, err)
	if db.noFolds {
		store.StopFolds()
	}
	db.Cleanup(func() { _ = store.Close(context.Background()) })
	return store
}

// prepared is newStore and Prepare. The schema is applied without the store's timeout.
func (db *database) prepared(config dbi.Config) *dbi.Store {
	db.Helper()
	db.migrate()
	store := db.newStore(config)
	testserver.Await(db, "the store is up", func() bool { return store.Prepare(db.Context()) == nil && store.Stats().Up })
	return store
}

func (db *database) migrate() {
	db.Helper()
	store := db.newStore(dbi.Config{})
	require.NoError(db, store.Prepare(db.Context()))
	require.NoError(db, store.Close(db.Context()))
}

func (db *database) exec(statements ...string) {
	db.Helper()
	for _, statement := range statements {
		_, err := db.outside.Exec(statement)
		require.NoError(db, err)
	}
}

// pick returns the SQL for this backend.
func (db *database) pick(sqlite, postgres string) string {
	if db.backend == dbi.SQLite {
		return sqlite
	}
	return postgres
}

func (db *database) number(query string) (n int) {
	db.Helper()
	require.NoError(db, db.outside.QueryRow(query).Scan(&n))
	return n
}

func (db *database) count() int {
	db.Helper()
	return db.number("SELECT count(*) FROM usage_events")
}

// assertOnceEach checks that the table has n rows, with n request ids.
func (db *database) assertOnceEach(n int) {
	db.Helper()
	assert.Equal(db, n, db.count())
	assert.Equal(db, n, db.number("SELECT count(DISTINCT request_id) FROM usage_events"))
}

// rows returns the table in the order of ids, without them, in a form that is the
// same for both backends.
func (db *database) rows() (all []map[string]any) {
	db.Helper()
	rows, err := db.outside.Query("SELECT * FROM usage_events ORDER BY id")
	require.NoError(db, err)
	defer rows.Close()
	names, err := rows.Columns()
	require.NoError(db, err)
	for rows.Next() {
		values := make([]any, len(names))
		for i := range values {
			values[i] = &values[i]
		}
		require.NoError(db, rows.Scan(values...))
		row := map[string]any{}
		for i, name := range names {
			switch value := values[i].(type) {
			case time.Time:
				row[name] = strings.Replace(value.UTC().Format("2006-01-02T15:04:05.000000Z"), ".000000", "", 1)
			case bool:
				row[name] = map[bool]int64{true: 1}[value]
			default:
				row[name] = value
			}
		}
		delete(row, "id")
		all = append(all, row)
	}
	require.NoError(db, rows.Err())
	return all
}

// lock keeps everyone from writing until the result is called.
func (db *database) lock() (release func()) {
	db.Helper()
	conn, err := db.outside.Conn(db.Context())
	require.NoError(db, err)
	_, err = conn.ExecContext(db.Context(), db.pick("BEGIN IMMEDIATE", "BEGIN; LOCK TABLE usage_events IN EXCLUSIVE MODE"))
	require.NoError(db, err)
	release = sync.OnceFunc(func() {
		_, _ = conn.ExecContext(context.Background(), "ROLLBACK")
		_ = conn.Close()
	})
	db.Cleanup(release)
	return release
}

// refuse makes the table refuse the events of the model "bad".
func (db *database) refuse() {
	db.exec(db.pick(
		`CREATE TRIGGER no_bad BEFORE INSERT ON usage_events WHEN NEW.model = 'bad' BEGIN SELECT RAISE(ABORT, 'no_bad'); END`,
		`ALTER TABLE usage_events ADD CONSTRAINT no_bad CHECK (model <> 'bad')`))
}

// spooled returns the lines in the spool's files or, with "rejected", under that.
func (db *database) spooled(subdirectory ...string) (lines []string) {
	files, _ := filepath.Glob(filepath.Join(db.spool, filepath.Join(subdirectory...), "usage-spool-*"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			lines = append(lines, line)
		}
	}
	return lines
}

// writeSpool adds a file in one step, so that no running store claims it while it is empty.
func (db *database) writeSpool(name, text string) {
	db.Helper()
	draft := filepath.Join(db.spool, "draft")
	require.NoError(db, os.MkdirAll(db.spool, 0o700))
	require.NoError(db, os.WriteFile(draft, []byte(text), 0o600))
	require.NoError(db, os.Rename(draft, filepath.Join(db.spool, name)))
}

// awaitReplay waits until the store is up and has nothing left to write.
func (db *database) awaitReplay(store *dbi.Store) {
	db.Helper()
	testserver.Await(db, "the spool is empty", func() bool {
		stats := store.Stats()
		return stats.Up && stats.Queued+stats.Held == 0 && stats.SpoolFiles == 0 && store.Stats().SpoolFiles == 0
	})
}

var someTime = time.Date(2026, 10, 1, 12, 0, 0, 0, time.UTC)

func event(n int) usagestore.Event {
	return usagestore.Event{
		CreatedAt: someTime.Add(time.Duration(n) * time.Millisecond), RequestID: fmt.Sprint("r", n),
		APIKeyID: fmt.Sprint("k", n%3), Model: fmt.Sprint("m", n%2), OK: true, StatusCode: 200,
		InputTokens: 7, OutputTokens: 3, TotalTokens: 10, CostTotalUSD: 0.25,
	}
}

func events(from, to int) (all []usagestore.Event) {
	for n := from; n < to; n++ {
		all = append(all, event(n))
	}
	return all
}

func linesOf(events ...usagestore.Event) string {
	var text strings.Builder
	for _, e := range events {
		line, _ := e.MarshalJSON()
		text.WriteString(string(line) + "\n")
	}
	return text.String()
}

// storeAll stores events one after another, and returns the last result.
func storeAll(t *testing.T, store *dbi.Store, events ...usagestore.Event) (result usagestore.Result) {
	t.Helper()
	for _, e := range events {
		var err error
		result, err = store.Store(t.Context(), e)
		require.NoError(t, err)
	}
	return result
}

// storeTracked stores an event as the meter does.
func storeTracked(t *testing.T, store *dbi.Store, e usagestore.Event) usagestore.Result {
	t.Helper()
	ctx, done, err := store.Track(t.Context(), func() usagestore.Event { return e })
	require.NoError(t, err)
	defer done()
	result, err := store.Store(ctx, e)
	require.NoError(t, err)
	return result
}

func flush(t *testing.T, store *dbi.Store) usagestore.FlushResult {
	t.Helper()
	result, err := store.Flush(t.Context())
	require.Equal(t, result.Lost > 0, err != nil, err)
	return result
}

// replayAll calls ReplaySpool until nothing remains, and adds the results up.
func replayAll(t *testing.T, store *dbi.Store) (sum dbi.ReplayResult) {
	t.Helper()
	for more := true; more; {
		result, err := store.ReplaySpool(t.Context())
		if !assert.NoError(t, err) {
			break
		}
		sum.Replayed, sum.Consumed, more = sum.Replayed+result.Replayed, sum.Consumed+result.Consumed, result.Remaining
	}
	return sum
}

// losses is an OnLost.
type losses struct {
	mu   sync.Mutex
	ids  []string
	last error
}

func (l *losses) add(e usagestore.Event, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids, l.last = append(l.ids, e.RequestID), err
}
