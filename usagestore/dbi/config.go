package dbi

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/internal/safelog"
	"github.com/tollgate/tollgate/usagestore"
)

const defaultMaxQueued = 50_000

// Config configures a [Store] or a [Reader]. It needs a DSN or a Path. Printing or logging one
// masks its DSN and password.
type Config struct {
	// Backend is inferred from DSN or Path when it is empty.
	Backend Backend
	// DSN is "postgres://...", "host=db dbname=x", "dbi:Pg:host=db;dbname=x" or
	// "dbi:SQLite:dbname=usage.sqlite".
	DSN string
	// Path is the SQLite file. Its directory is created if it is missing.
	Path string
	// User and Password override the DSN's. Without a Password, it is read at every
	// connect from the variable that PasswordEnv names.
	User, Password, PasswordEnv string

	// SchemaFile replaces the schema that [ShippedSchema] returns.
	SchemaFile string
	// DisableAutoMigrate leaves the schema alone.
	DisableAutoMigrate bool

	// FlushInterval turns write-behind on: Store queues the event, and it is
	// written within this time. Zero writes before Store returns.
	FlushInterval time.Duration
	// WriteTimeout is how long a write may take, with its retry, before the
	// database counts as unreachable. The default is 5 seconds.
	WriteTimeout time.Duration
	// MaxQueued is the most events that write-behind holds in memory. Further ones
	// wait on disk alone or, without a spool, make Store wait for up to
	// WriteTimeout. It is also the most of the meter's events that wait out an outage in
	// memory, before it refuses requests. The default is 50,000.
	MaxQueued int
	// SpoolDir is where events wait for the database. Without it, an outage loses those
	// that are not the meter's, and the death of the process all that are not committed.
	SpoolDir string

	// OnLost gets, once, each queued or spooled event that could not be written.
	// Calls come one at a time. It may use the store, and a panic in it is logged. The
	// event is logged instead if there is no OnLost, or if 50,000 are waiting for it.
	OnLost func(usagestore.Event, error) `json:"-"`
	// Logger hears of outages and lost events. Nil means [slog.Default].
	Logger *slog.Logger
}

// printableConfig is a Config without the methods that mask it.
type printableConfig Config

func (c Config) masked() printableConfig {
	c.DSN, c.Password = pgconnect.Masked(c.DSN), pgconnect.Masked(c.Password)
	return printableConfig(c)
}

// Format prints the configuration with its secrets masked.
func (c Config) Format(f fmt.State, verb rune) {
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), c.masked())
}

// LogValue logs the configuration with its secrets masked.
func (c Config) LogValue() slog.Value { return slog.AnyValue(c.masked()) }

// SQLitePath returns the file that Path or DSN names, or "" if it is not for SQLite.
func (c Config) SQLitePath() string {
	if match := sqliteDSN.FindStringSubmatch(strings.TrimSpace(c.DSN)); match != nil {
		return strings.TrimSpace(match[1] + match[2])
	}
	return c.Path
}

func (c Config) resolve() (Config, error) {
	switch {
	case c.FlushInterval < 0:
		return c, errors.New("Config.FlushInterval is negative")
	case c.WriteTimeout < 0:
		return c, errors.New("Config.WriteTimeout is negative")
	case c.MaxQueued < 0:
		return c, errors.New("Config.MaxQueued is negative")
	}
	c.WriteTimeout = cmp.Or(c.WriteTimeout, 5*time.Second)
	c.MaxQueued = cmp.Or(c.MaxQueued, defaultMaxQueued)
	c.DSN = strings.TrimSpace(c.DSN)
	c, err := c.resolveBackend()
	c.Logger = safelog.New(c.Logger, slog.String("backend", string(c.Backend)))
	return c, err
}

var sqliteDSN = regexp.MustCompile(`(?is)^dbi:SQLite(?:\([^)]*\))?:(?:(?:.*;)?\s*(?:dbname|database|db)\s*=\s*([^;]*).*|([^=]*))$`)

func (c Config) resolveBackend() (Config, error) {
	var inferred Backend
	switch {
	case sqliteDSN.MatchString(c.DSN):
		path := c.SQLitePath()
		if c.Path != "" && c.Path != path {
			return c, errors.New("Config.DSN and Config.Path name different files")
		}
		inferred, c.Path = SQLite, path
	case c.DSN == "" && c.Path == "":
		return c, errors.New("Config.DSN or Config.Path is required")
	case c.DSN == "":
		inferred = SQLite
	case !pgconnect.IsDSN(c.DSN):
		return c, errors.New(`Config.DSN is none of "postgres://...", "host=...", "dbi:Pg:..." and "dbi:SQLite:dbname=..."`)
	case c.Path != "":
		return c, errors.New("Config.Path is for SQLite, but Config.DSN is for PostgreSQL")
	default:
		inferred = PostgreSQL
	}

	switch named := c.Backend.canonical(); {
	case named == "" && c.Backend != "":
		return c, errors.New(`Config.Backend is neither "sqlite" nor "postgresql"`)
	case named != "" && named != inferred:
		return c, fmt.Errorf("Config.Backend is %s, but Config.DSN or Config.Path is for %s", named, inferred)
	case inferred == SQLite && (c.Path == "" || c.Path == ":memory:"):
		return c, errors.New("Config.Path must be a file: a database in memory would keep no event")
	case inferred == SQLite && (strings.HasPrefix(c.Path, "file:") || strings.Contains(c.Path, "://")):
		return c, errors.New("Config.Path must be the name of a file, not a URL")
	}
	c.Backend = inferred
	return c, nil
}
