// Package sql embeds the schemas that tollgate ships. The same files are in this
// directory, for migration tools.
package sql

import _ "embed" // for the schemas

// Tokens creates, in PostgreSQL, the table access_tokens, the read-only view
// token_auth over it, and the triggers that announce revocations on the channel
// token_auth. It also upgrades an older access_tokens while that is in use. It is
// one transaction, and can be applied again. Package pg's Admin.Migrate applies it,
// and adds the indexes that it leaves out for a large table.
//
//go:embed tokens.postgresql.sql
var Tokens string

// UsagePostgreSQL creates the table usage_events and its indexes in PostgreSQL.
//
//go:embed usage_events.postgresql.sql
var UsagePostgreSQL string

// UsageSQLite creates the table usage_events and its indexes in SQLite.
//
//go:embed usage_events.sqlite.sql
var UsageSQLite string

// RollupsPostgreSQL adds, to a usage_events that may be in use, the tables and triggers that
// make sums fast and let them outlive pruned rows. It is one transaction, and can be applied
// again. Its first lines name the rights that a usage store needs on them.
//
//go:embed usage_rollups.postgresql.sql
var RollupsPostgreSQL string

// RollupsSQLite is the same for SQLite.
//
//go:embed usage_rollups.sqlite.sql
var RollupsSQLite string

// LimitsPostgreSQL adds the tables of budgets and rate limits beside usage_events. It is one
// transaction, and can be applied again. Its first lines name the rights that a limiter needs.
//
//go:embed limits.postgresql.sql
var LimitsPostgreSQL string

// LimitsSQLite is the same for SQLite.
//
//go:embed limits.sqlite.sql
var LimitsSQLite string
