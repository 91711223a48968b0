package dbi

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tollgate/tollgate/internal/pgconnect"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/postgres"
	"github.com/tollgate/tollgate/usagestore/internal/sqlite"
)

// Backend is a kind of database.
type Backend string

// The backends.
const (
	SQLite     Backend = "sqlite"
	PostgreSQL Backend = "postgresql"
)

// canonical returns the backend that b spells, or "".
func (b Backend) canonical() Backend {
	switch strings.ToLower(strings.TrimSpace(string(b))) {
	case "sqlite", "sqlite3":
		return SQLite
	case "postgresql", "postgres", "pg":
		return PostgreSQL
	default:
		return ""
	}
}

// ShippedSchema returns the SQL that Prepare applies when there is no
// [Config.SchemaFile], or "" for an unknown backend.
func ShippedSchema(backend Backend) string {
	switch backend.canonical() {
	case SQLite:
		return sql.UsageSQLite + "\n" + sql.RollupsSQLite + "\n" + sql.LimitsSQLite
	case PostgreSQL:
		return sql.UsagePostgreSQL + "\n" + sql.RollupsPostgreSQL + "\n" + sql.LimitsPostgreSQL
	default:
		return ""
	}
}

func (c Config) openWriter() (database.Writer, error) {
	if c.Backend == SQLite {
		config, err := c.sqlite()
		if err != nil {
			return nil, err
		}
		return sqlite.NewWriter(config)
	}
	config, err := c.postgres(false)
	if err != nil {
		return nil, err
	}
	return postgres.NewWriter(config)
}

func (c Config) openReader(anyServer bool) (database.Pool, error) {
	if c.Backend == SQLite {
		config, err := c.sqlite()
		if err != nil {
			return nil, err
		}
		return sqlite.NewReader(config)
	}
	config, err := c.postgres(anyServer)
	if err != nil {
		return nil, err
	}
	return postgres.NewReader(config)
}

func (c Config) sqlite() (sqlite.Config, error) {
	path, err := filepath.Abs(c.Path)
	if err != nil {
		return sqlite.Config{}, fmt.Errorf("Config.Path: %w", err)
	}
	return sqlite.Config{Path: path, Timeout: c.WriteTimeout, Logger: c.Logger}, nil
}

func (c Config) postgres(anyServer bool) (postgres.Config, error) {
	source, err := pgconnect.New(pgconnect.Options{
		DSN: c.DSN, User: c.User, Password: c.Password, PasswordEnv: c.PasswordEnv, ConnectTimeout: c.WriteTimeout,
	})
	if err != nil {
		return postgres.Config{}, fmt.Errorf("Config.DSN: %w", err)
	}
	return postgres.Config{Source: source, Timeout: c.WriteTimeout, AnyServer: anyServer}, nil
}
