package pg

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tollgate/tollgate/internal/pgconnect"
)

// Config configures a [Store]. Printing or logging one masks its DSN.
type Config struct {
	// DSN is required: "postgres://...", "host=db dbname=x" or
	// "dbi:Pg:host=db;dbname=x". What it leaves out comes from the PG* variables,
	// the service file and .pgpass, as with libpq.
	DSN string
	// User overrides the DSN's.
	User string
	// PasswordEnv names the variable that holds the password. It is read at every
	// connect.
	PasswordEnv string

	// Relation is the table or view of tokens, "name" or "schema.name", and Listen
	// is the channel of its notifications. Both are required. They and the columns
	// are quoted, so their letter case counts.
	Relation, Listen string
	Columns          Columns

	// ConnectTimeout bounds the attempt on each address. The default is 3 seconds.
	ConnectTimeout time.Duration
	// QueryTimeout is how long a lookup may take before the connection counts as
	// lost. The default is 10 seconds.
	QueryTimeout time.Duration
	// MaxSilence is how long the store stays available after the sending of the
	// last heartbeat that was answered. The default is 3 seconds.
	MaxSilence time.Duration

	// Logger hears of each change of state, with its cause. Nil means [slog.Default].
	Logger *slog.Logger
}

// Columns names the columns of the relation.
type Columns struct {
	Hash     string // lowercase hex; the default is token_hash
	Model    string // the default is model
	Provider string // the default is provider
	Expires  string // a timestamptz; the default is expires_at
	KeyID    string // not read unless it is named
}

// printableConfig is a Config without the methods that mask it.
type printableConfig Config

func (c Config) masked() printableConfig {
	c.DSN = pgconnect.Masked(c.DSN)
	return printableConfig(c)
}

// Format prints the configuration with its DSN masked.
func (c Config) Format(f fmt.State, verb rune) {
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), c.masked())
}

// LogValue logs the configuration with its DSN masked.
func (c Config) LogValue() slog.Value { return slog.AnyValue(c.masked()) }

func (c Config) resolve() (Config, error) {
	c.Columns.Hash = cmp.Or(c.Columns.Hash, "token_hash")
	c.Columns.Model = cmp.Or(c.Columns.Model, "model")
	c.Columns.Provider = cmp.Or(c.Columns.Provider, "provider")
	c.Columns.Expires = cmp.Or(c.Columns.Expires, "expires_at")
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, 3*time.Second)
	c.QueryTimeout = cmp.Or(c.QueryTimeout, 10*time.Second)
	c.MaxSilence = cmp.Or(c.MaxSilence, 3*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	schema, name, qualified := strings.Cut(c.Relation, ".")
	switch {
	case strings.TrimSpace(c.DSN) == "":
		return c, errors.New("Config.DSN is required")
	case strings.Contains(name, "."):
		return c, errors.New(`Config.Relation must be "name" or "schema.name"`)
	case c.ConnectTimeout < 0:
		return c, errors.New("Config.ConnectTimeout is negative")
	case c.QueryTimeout < 0:
		return c, errors.New("Config.QueryTimeout is negative")
	case c.MaxSilence < time.Millisecond:
		return c, errors.New("Config.MaxSilence is less than a millisecond")
	case !qualified:
		name = schema
	}
	return c, cmp.Or(
		checkName("Relation", schema),
		checkName("Relation", name),
		checkName("Listen", c.Listen),
		checkName("Columns.Hash", c.Columns.Hash),
		checkName("Columns.Model", c.Columns.Model),
		checkName("Columns.Provider", c.Columns.Provider),
		checkName("Columns.Expires", c.Columns.Expires),
		checkName("Columns.KeyID", cmp.Or(c.Columns.KeyID, "unused")),
	)
}

// checkName refuses an identifier that quoting or the server would silently change.
func checkName(field, name string) error {
	const maxBytes = 63
	switch {
	case name == "":
		return fmt.Errorf("Config.%s is required", field)
	case len(name) > maxBytes:
		return fmt.Errorf("Config.%s has a name of more than %d bytes", field, maxBytes)
	case strings.ContainsRune(name, 0):
		return fmt.Errorf("Config.%s has a NUL in it", field)
	}
	return nil
}

func quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }
