package sqlite

import (
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

var dialect = database.Dialect{
	Schema:        sql.UsageSQLite,
	ListRelations: `SELECT name, true FROM sqlite_master`,
	ListColumns:   `SELECT name, true FROM pragma_table_info('usage_events')`,
	ColumnTypes: [...]string{
		column.Time: "TEXT", column.Text: "TEXT", column.Bool: "INTEGER",
		column.Int32: "INTEGER", column.Int64: "INTEGER", column.Float: "REAL",
	},
	CreatedAtText: `CAST(created_at AS TEXT)`,
	KeyAndModel:   "+api_key_id, +model", // a scan and a sort beat a walk along an index
	Since:         since,
	Until:         until,
}

// since and until compare instants by comparing their text, so that the index serves.
// Text sorts as time does, except that "…:01Z" comes after "…:01.25Z".
func since(t time.Time) (condition string, args []string) {
	second := t.Format(instant.Second)
	if t.Nanosecond() == 0 {
		return "created_at >= ?", []string{second}
	}
	return "created_at >= ? AND created_at <> ?", []string{instant.Format(t), second + "Z"}
}

func until(t time.Time) (condition string, args []string) {
	second := t.Format(instant.Second)
	if t.Nanosecond() == 0 {
		return "created_at < ?", []string{second}
	}
	return "created_at <= ? AND created_at NOT BETWEEN ? AND ?", []string{second + "Z", instant.Format(t), second + ".999999Z"}
}
