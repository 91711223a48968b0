package postgres

import (
	"time"

	"github.com/tollgate/tollgate/internal/column"
	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore/internal/database"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

var optionalColumns = record.AllColumns.Without(func(c column.Column) bool { return !c.Optional })

const dated = `created_at >= '0001-01-01 00:00Z' AND created_at < '10000-01-01 00:00Z'`

var dialect = database.Dialect{
	Schema:       sql.UsagePostgreSQL,
	RollupSchema: sql.RollupsPostgreSQL,
	ListRelations: `SELECT relname::text, COALESCE(indisvalid, true)
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		LEFT JOIN pg_catalog.pg_index ON indexrelid = c.oid WHERE nspname = current_schema()`,
	ListColumns: `SELECT attname::text, CASE attname
			WHEN 'id' THEN NOT EXISTS (SELECT FROM pg_catalog.pg_attrdef d
				JOIN pg_catalog.pg_depend ON classid = d.tableoid AND objid = d.oid
				JOIN pg_catalog.pg_sequence ON seqrelid = refobjid
				WHERE adrelid = attrelid AND adnum = attnum
				HAVING NOT bool_and(has_sequence_privilege(seqrelid, 'USAGE, UPDATE')))
			ELSE has_column_privilege(attrelid, attnum, 'INSERT')
				AND (typcategory = 'S' OR attname <> ALL (string_to_array('` + optionalColumns.Names() + `', ', ')))
			END
		FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
		WHERE attrelid = to_regclass('usage_events') AND attnum > 0 AND NOT attisdropped`,
	ColumnTypes:   column.PostgresTypes,
	RollupSetup:   rollupSetup,
	ChangedEvents: "usage_changes, unnest(events)",
	ChangeSize:    "size",
	LimitSchema:   sql.LimitsPostgreSQL,
	LimitsInstalled: `SELECT count(*) = 7 FROM pg_catalog.pg_class e JOIN pg_catalog.pg_class c USING (relnamespace)
		WHERE e.oid = to_regclass('usage_events') AND c.relname IN ` + database.LimitTables,

	HasStatistics: true,
	Quote:         column.QuotePostgres,
	Below: func(name, root string) string {
		return "starts_with(" + name + ", " + column.QuotePostgres(root+"/") + ")"
	},
	Probe: func(table, condition string) string { // OFFSET keeps the planner from making another join of it
		return "CROSS JOIN LATERAL (SELECT * FROM " + table + " WHERE " + condition + " OFFSET 0) AS probed"
	},
	Round: func(expression string) string { return "CAST(" + expression + " AS integer)" },

	CreatedAtText: `COALESCE(to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), created_at::text)`,
	Since:         func(name string, t time.Time) string { return name + " >= '" + instant.Format(t) + "'" },
	Until:         func(name string, t time.Time) string { return name + " < '" + instant.Format(t) + "'" },
	Quarter:       `CASE WHEN ` + dated + ` THEN date_part('epoch', date_bin('15 minutes', created_at, '0001-01-01 00:00Z'))::bigint END`,
	Dated:         dated,
}
