package dbi

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/usagestore"
)

var sqliteDialect = dialect{
	schema:        ShippedSchema(SQLite),
	listRelations: `SELECT name FROM sqlite_master`,
	listColumns:   `SELECT name FROM pragma_table_info('usage_events')`,
	columnTypes: [...]string{
		column.Time: "TEXT", column.Text: "TEXT", column.Bool: "INTEGER",
		column.Int32: "INTEGER", column.Int64: "INTEGER", column.Float: "REAL",
	},
	createdAtText: `CAST(created_at AS TEXT)`,
	keyAndModel:   "+api_key_id, +model", // a scan and a sort beat a walk along an index
	timeRange:     sqliteTimeRange,
}

// sqliteTimeRange compares instants by comparing their text, so that the index
// serves. Text sorts as time does, except that "…:01Z" comes after "…:01.25Z".
func sqliteTimeRange(c *conditions, filter usagestore.Filter) {
	switch since, second := filter.Since, filter.Since.Format(instant.Second); {
	case since.IsZero():
	case since.Nanosecond() == 0:
		c.add("created_at >= ?", second)
	default:
		c.add("created_at >= ? AND created_at <> ?", instant.Format(since), second+"Z")
	}
	switch until, second := filter.Until, filter.Until.Format(instant.Second); {
	case until.IsZero():
	case until.Nanosecond() == 0:
		c.add("created_at < ?", second)
	default:
		c.add("created_at <= ? AND created_at NOT BETWEEN ? AND ?", second+"Z", instant.Format(until), second+".999999Z")
	}
}

// sqlite has one connection that writes, and others that read the WAL beside it.
type sqlite struct {
	writer, readers *sql.DB
	statements      sqliteStatements
}

func newSQLite(config Config) (*sqlite, error) {
	path, err := filepath.Abs(config.Path)
	if err != nil {
		return nil, fmt.Errorf("Config.Path: %w", err)
	}
	busyTimeout := strconv.FormatInt(milliseconds(config.WriteTimeout), 10)
	// NORMAL could lose a commit to a power failure, after its spool lines are gone.
	writer, err := openSQLite(path, true, url.Values{
		"_busy_timeout": {busyTimeout}, "_synchronous": {"FULL"}, "_txlock": {"immediate"},
		"_pragma": {
			"cache_size(-16384)",
			"temp_store(MEMORY)",       // for the journal that an insert of many rows keeps
			"wal_autocheckpoint(4096)", // commits rewrite the same index pages, and a checkpoint copies each once
		},
	})
	if err != nil {
		return nil, err
	}
	reading := url.Values{"_busy_timeout": {busyTimeout}, "_query_only": {"1"}}
	if runtime.GOOS == "linux" { // where the driver's threads are known to work
		reading.Set("_pragma", "threads(2)") // a report sorts while it scans
	}
	readers, err := openSQLite(path, false, reading)
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	writer.SetMaxOpenConns(1)
	// The driver's connections share one page cache. An idle reader would keep the pages
	// that its report took from the writer, or find its own taken.
	readers.SetMaxIdleConns(0)
	return &sqlite{writer: writer, readers: readers}, nil
}

func openSQLite(path string, writes bool, settings url.Values) (*sql.DB, error) {
	// As a URI, so that a "?" in the path does not start the settings.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings.Encode()}
	connector, err := modernc.NewConnector(uri.String())
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(sqliteConnector{connector, filepath.Dir(path), writes}), nil
}

type sqliteConnector struct {
	driver.Connector
	dir    string
	writes bool
}

func (c sqliteConnector) Connect(ctx context.Context) (driver.Conn, error) {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, connectError{err}
	}
	conn, err := c.Connector.Connect(ctx)
	if err == nil && c.writes {
		if err = useWAL(ctx, conn.(driver.ExecerContext)); err != nil {
			_ = conn.Close() // it has written nothing
		}
	}
	if err != nil {
		return nil, connectError{err}
	}
	return conn, nil
}

// useWAL waits by itself, because SQLite does not when several processes switch a
// new file at once.
func useWAL(ctx context.Context, conn driver.ExecerContext) error {
	for {
		_, err := conn.ExecContext(ctx, "PRAGMA journal_mode = WAL", nil)
		switch code := sqliteCode(err); {
		case code == sqlite3.SQLITE_READONLY: // good enough for a report
			return nil
		case code != sqlite3.SQLITE_BUSY || !sleep(ctx, 5*time.Millisecond):
			return err
		}
	}
}

func (s *sqlite) ping(ctx context.Context) error { return s.writer.PingContext(ctx) }

func (s *sqlite) read(ctx context.Context, fn func(session) error) error {
	return transact(ctx, s.readers, func(tx *sql.Tx) error { return fn(sqliteSession{tx}) })
}

func (s *sqlite) alter(ctx context.Context, fn func(session) error) error {
	return transact(ctx, s.writer, func(tx *sql.Tx) error { return fn(sqliteSession{tx}) })
}

func transact(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		_ = tx.Rollback() // SQLite or database/sql may have done it
		return err
	}
	if err := tx.Commit(); err != nil {
		return commitError{err}
	}
	return nil
}

func (*sqlite) dialect() *dialect { return &sqliteDialect }

func (*sqlite) classify(err error) (class, string) {
	if errors.As(err, new(connectError)) {
		return unreachable, err.Error()
	}
	switch sqliteCode(err) {
	case sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_MISMATCH:
		return rowRefused, err.Error()
	case sqlite3.SQLITE_ERROR, sqlite3.SQLITE_AUTH: // no such table, no such column
		return tableRefused, err.Error()
	default: // busy, read-only, full, corrupt, out of time
		return notNow, err.Error()
	}
}

// sqliteCode returns the primary result code of err, or zero.
func sqliteCode(err error) int {
	if e, ok := errors.AsType[*modernc.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func (s *sqlite) disconnect() {
	s.writer.SetMaxIdleConns(0)
	s.writer.SetMaxIdleConns(1)
}

func (s *sqlite) close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

type sqliteSession struct{ tx *sql.Tx }

func (s sqliteSession) exec(ctx context.Context, statement string) error {
	_, err := s.tx.ExecContext(ctx, statement)
	return err
}

func (s sqliteSession) query(ctx context.Context, statement string, args, dest []any, each func()) error {
	rows, err := s.tx.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}
