// Package sqlite is the usage store's SQLite backend: one connection that writes, and
// others that read the WAL beside it.
package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"log/slog"
	"net/url"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	modernc "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

// Config configures a [Pool] or a [Writer].
type Config struct {
	// Path is absolute.
	Path string
	// Timeout bounds the wait for another process's lock.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Pool implements [database.Pool].
type Pool struct {
	config  Config
	db      *sql.DB
	maxIdle int
}

// NewReader returns the connections for reports. They create no file.
func NewReader(config Config) (*Pool, error) {
	settings := url.Values{"mode": {"rw"}, "_query_only": {"1"}} // "ro" could not clean up the WAL
	if runtime.GOOS == "linux" {                                 // where the driver's threads are known to work
		settings.Set("_pragma", "threads(2)") // a report sorts while it scans
	}
	// The driver's connections share one page cache. An idle reader would keep the pages
	// that its report took from the writer, or find its own taken.
	return newPool(config, settings, 0, func(ctx context.Context, base driver.Connector) (driver.Conn, error) {
		return base.Connect(ctx)
	})
}

type connectFunc func(ctx context.Context, base driver.Connector) (driver.Conn, error)

func newConnector(config Config, settings url.Values) (driver.Connector, error) {
	settings.Set("_busy_timeout", strconv.FormatInt(database.Milliseconds(config.Timeout), 10))
	// As a URI, so that a "?" in the path does not start the settings.
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(config.Path), "/"), RawQuery: settings.Encode()}
	return modernc.NewConnector(uri.String())
}

func newPool(config Config, settings url.Values, maxIdle int, connect connectFunc) (*Pool, error) {
	base, err := newConnector(config, settings)
	if err != nil {
		return nil, err
	}
	p := &Pool{config: config, db: sql.OpenDB(connector{base, connect, config}), maxIdle: maxIdle}
	p.db.SetMaxIdleConns(maxIdle)
	return p, nil
}

// connector classifies the failures to connect.
type connector struct {
	driver.Connector
	connect connectFunc
	config  Config
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.connect(ctx, c.Connector)
	if err != nil && !errors.Is(err, errReplaced) {
		return nil, database.NewError(database.ConnectFailed, err, c.config.Path+": "+err.Error(), c.config.Timeout)
	}
	return conn, err
}

// Snapshot implements [database.Pool].
func (p *Pool) Snapshot(ctx context.Context, fn func(database.Session) error) error {
	return p.transact(ctx, &sql.TxOptions{ReadOnly: true}, func(tx *sql.Tx) error { return fn(session{tx}) })
}

func (p *Pool) transact(ctx context.Context, options *sql.TxOptions, fn func(*sql.Tx) error) error {
	tx, err := p.db.BeginTx(ctx, options)
	if err != nil {
		return p.classify(err)
	}
	defer tx.Rollback() //nolint:errcheck // after a commit there is nothing to undo
	if err := fn(tx); err != nil {
		return p.classify(err)
	}
	if err := tx.Commit(); err != nil {
		failure := database.Describe(p.classify(err))
		failure.OutcomeUnknown = failure.Retryable()
		return &failure
	}
	return nil
}

// classify turns an error of the driver, or nil, into a [*database.Error].
func (p *Pool) classify(err error) error {
	if _, classified := errors.AsType[*database.Error](err); classified || err == nil {
		return err
	}
	class := database.Transient // busy, read-only, full, corrupt, out of time
	switch resultCode(err) {
	case sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_MISMATCH:
		class = database.RowRefused
	case sqlite3.SQLITE_ERROR, sqlite3.SQLITE_AUTH: // no such table, no such column
		class = database.TableUnusable
	}
	return database.NewError(class, err, err.Error(), p.config.Timeout)
}

// resultCode returns the primary result code of err, or zero.
func resultCode(err error) int {
	if e, ok := errors.AsType[*modernc.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

// Dialect implements [database.Pool].
func (*Pool) Dialect() *database.Dialect { return &dialect }

// Disconnect implements [database.Pool].
func (p *Pool) Disconnect() {
	p.db.SetMaxIdleConns(0)
	p.db.SetMaxIdleConns(p.maxIdle)
}

// Close implements [database.Pool].
func (p *Pool) Close() error { return p.db.Close() }
