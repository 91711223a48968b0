// Package sql embeds the schemas that tollgate ships. The same files are in this
// directory, for migration tools.
package sql

import _ "embed" // for the schemas

// Tokens creates, in PostgreSQL, the table access_tokens, the read-only view
// token_auth over it, and the triggers that announce revocations on the channel
// token_auth. It can be applied again.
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
