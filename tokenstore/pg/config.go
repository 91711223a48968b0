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
	// is the channel of its notifications. Both default to token_auth, as package
	// sql ships them; a relation of your own needs its Listen. They and the columns
	// are quoted, so their letter case counts.
	Relation, Listen string
	Columns          Columns

	// ConnectTimeout bounds the attempt on each address. The default is 3 seconds.
	ConnectTimeout time.Duration
	// QueryTimeout is how long a query may take before the server cancels it. The
	// lookups in it fail, and cached tokens keep working. The default is 10 seconds.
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
	KeyID    string // the default is key_id, if the relation has it
	// Models holds further names and patterns: an array, a JSON array, or text with
	// commas. The shipped table's is found by itself. Any other must be named.
	Models string
}

// The names in the shipped schema.
const (
	shippedTable   = "access_tokens"
	shippedView    = "token_auth"
	shippedChannel = "token_auth"
	shippedExpires = "expires_at"
)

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

// open returns the configuration with its defaults, and the source of its connections.
func (c Config) open() (Config, *pgconnect.Source, error) {
	c, err := c.resolve()
	if err != nil {
		return c, nil, fmt.Errorf("pg: %w", err)
	}
	source, err := pgconnect.New(pgconnect.Options{
		DSN: c.DSN, User: c.User, PasswordEnv: c.PasswordEnv, ConnectTimeout: c.ConnectTimeout,
	})
	if err != nil {
		return c, nil, fmt.Errorf("pg: Config.DSN: %w", err)
	}
	return c, source, nil
}

func (c Config) resolve() (Config, error) {
	c.Relation = cmp.Or(c.Relation, shippedView)
	if c.hasShippedName() {
		c.Listen = cmp.Or(c.Listen, shippedChannel)
	}
	c.Columns.Hash = cmp.Or(c.Columns.Hash, "token_hash")
	c.Columns.Model = cmp.Or(c.Columns.Model, "model")
	c.Columns.Provider = cmp.Or(c.Columns.Provider, "provider")
	c.Columns.Expires = cmp.Or(c.Columns.Expires, shippedExpires)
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
		checkName("Columns.Models", cmp.Or(c.Columns.Models, "unused")),
	)
}

// hasShippedName reports whether Relation names the shipped table or view, in any schema.
func (c Config) hasShippedName() bool {
	name := c.Relation[strings.IndexByte(c.Relation, '.')+1:]
	return name == shippedView || name == shippedTable
}

func (c Config) quotedRelation() string { return quote(strings.Split(c.Relation, ".")...) }

// heartbeatInterval leaves a heartbeat five sixths of MaxSilence to be answered in.
func (c Config) heartbeatInterval() time.Duration { return c.MaxSilence / 6 }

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
