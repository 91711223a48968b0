package sqlite

import (
	"fmt"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

const dated = `created_at GLOB '????-??-??T??:??:??*Z'`

var dialect = database.Dialect{
	Schema:        sql.UsageSQLite,
	RollupSchema:  sql.RollupsSQLite,
	ListRelations: `SELECT name, true FROM sqlite_master`,
	ListColumns:   `SELECT name, true FROM pragma_table_info('usage_events')`,
	ColumnTypes: [...]string{
		column.Time: "TEXT", column.Text: "TEXT", column.Bool: "INTEGER",
		column.Int32: "INTEGER", column.Int64: "INTEGER", column.Float: "REAL",
	},
	RollupSetup: `(SELECT ` + database.SetupSQL(map[database.Setup]string{
		database.Installed:                                                   `4 = sum(name IN ` + database.RollupTables + `)`,
		database.Watched | database.WatchesEmpty:                             `3 = sum(name GLOB 'usage_rollups_on_*' AND tbl_name = 'usage_events')`,
		database.HasPruned | database.ReadsPruned:                            `sum(name = 'usage_pruned')`,
		database.ReadsState | database.ReadsRollups | database.WritesRollups: `sum(name = 'usage_rollup_state')`,
	}) + ` FROM sqlite_master)`,
	ChangedEvents:   "usage_changes",
	ChangeSize:      "1",
	LimitSchema:     sql.LimitsSQLite,
	LimitsInstalled: "SELECT count(*) = 7 FROM sqlite_master WHERE name IN " + database.LimitTables,
	OneWriter:       true,

	Quote:     quote,
	Unindexed: "+",
	Below: func(name, root string) string {
		from, to := keytree.Below(root)
		return fmt.Sprintf("%s >= %s AND %[1]s < %[3]s", name, quote(from), quote(to))
	},
	Probe: func(table, condition string) string { return "CROSS JOIN " + table + " ON " + condition },
	Round: func(expression string) string { // quicker than round()
		return "(CAST(" + expression + " + 1000000000.5 AS INTEGER) - 1000000000)"
	},

	CreatedAtText: `CAST(created_at AS TEXT)`,
	Since:         since,
	Until:         until,
	// The fraction is cut off because unixepoch would round it. Division rounds towards zero,
	// so it counts from the year 1.
	Quarter: `(unixepoch(CASE WHEN ` + dated + ` THEN substr(created_at, 1, 16) ELSE created_at END) + 62135596800) / 900 * 900 - 62135596800`,
	Dated:   dated,
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// since and until compare instants by comparing their text, so that the index serves.
// Text sorts as time does, except that "…:01Z" comes after "…:01.25Z".
func since(name string, t time.Time) string {
	second := t.UTC().Format(instant.Second)
	if t.Nanosecond() == 0 {
		return fmt.Sprintf("%s >= '%s'", name, second)
	}
	return fmt.Sprintf("%s >= '%s' AND %[1]s <> '%[3]sZ'", name, instant.Format(t), second)
}

func until(name string, t time.Time) string {
	second := t.UTC().Format(instant.Second)
	if t.Nanosecond() == 0 {
		return fmt.Sprintf("%s < '%s'", name, second)
	}
	return fmt.Sprintf("%s <= '%sZ' AND %[1]s NOT BETWEEN '%[3]s' AND '%[2]s.999999Z'", name, second, instant.Format(t))
}
