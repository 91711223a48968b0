package database

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Dialect is the SQL that differs between the backends.
type Dialect struct {
	// Schema, RollupSchema and LimitSchema are the shipped scripts.
	Schema, RollupSchema, LimitSchema string
	// LimitsInstalled gives whether the last of them has been applied.
	LimitsInstalled string
	// ListRelations gives the name of each table and index, and whether it is usable:
	// an interrupted build leaves an index that is not.
	ListRelations string
	// ListColumns gives the name of each column of usage_events, and whether this role's
	// inserts can fill it. That takes the right to insert into it or, for id, to use its
	// sequence. An optional column must also be of a text type.
	ListColumns string
	// ColumnTypes are indexed by column.Kind.
	ColumnTypes [6]string
	// RollupSetup is an expression for the [Setup] of the database.
	RollupSetup string
	// ChangedEvents is usage_changes with a row for each event, and ChangeSize the number of
	// events in one of its own rows.
	ChangedEvents, ChangeSize string

	// OneWriter means that transactions write one at a time. Ids are then committed in order,
	// and a long write holds up every other.
	OneWriter bool

	// Quote returns a literal for clean text.
	Quote func(text string) string
	// HasStatistics means that the planner chooses well between indexes. Otherwise Unindexed, in
	// front of a column, keeps it from using that column's.
	HasStatistics bool
	Unindexed     string
	// Below returns the condition that a column has a key id below root.
	Below func(column, root string) string
	// Probe returns a join that looks up the rows of a table that meet condition, through an
	// index, for each row of what precedes it.
	Probe func(table, condition string) string
	// Round returns the integer that is nearest to a float between -10^9 and 10^9.
	Round func(expression string) string

	// CreatedAtText is created_at as text that instant.Parse reads, and that the database
	// compares with that column.
	CreatedAtText string
	// Since and Until return the conditions for the bounds of a time range on a column.
	Since, Until func(column string, t time.Time) string
	// Quarter is the start of the quarter hour of created_at, in seconds since 1970, or NULL.
	Quarter string
	// Dated is the condition that Since and Until agree with Quarter on where a row lies.
	Dated string
}

// LimitTables lists the seven tables that [Dialect.LimitSchema] creates.
const LimitTables = `('usage_limits', 'usage_limit_changes', 'usage_limit_version',
	'usage_limit_holders', 'usage_limit_leases', 'usage_limit_counts', 'usage_limit_alerts')`

// Setup says how far the rollups are set up, and what this role may do with them.
type Setup int

// The bits of a Setup.
const (
	// Installed means that the tables exist, and Watched that the triggers see every change.
	Installed Setup = 1 << iota
	Watched
	// WatchesEmpty means that the partitions that have yet to get a row have their triggers too.
	WatchesEmpty
	// HasPruned means that usage_pruned may have rows.
	HasPruned
	// These are rights. A role that a row policy limits has only the first.
	ReadsState
	ReadsPruned
	ReadsRollups
	WritesRollups
)

// SetupSQL returns the expression for a Setup that has each set of bits whose condition is true.
func SetupSQL(conditions map[Setup]string) string {
	var terms []string
	for _, bits := range slices.Sorted(maps.Keys(conditions)) {
		terms = append(terms, fmt.Sprintf("CASE WHEN %s THEN %d ELSE 0 END", conditions[bits], bits))
	}
	return strings.Join(terms, " + ")
}

// RollupTables lists those that [Dialect.RollupSchema] creates.
const RollupTables = `('usage_rollups', 'usage_rollup_state', 'usage_changes', 'usage_pruned')`

// Has reports whether s has all the bits of want.
func (s Setup) Has(want Setup) bool { return s&want == want }
