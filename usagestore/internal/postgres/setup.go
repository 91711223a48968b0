package postgres

import "github.com/tollgate/tollgate/usagestore/internal/database"

// rollupSetup looks for the tables beside usage_events: others on the search path belong to
// another usage_events.
var rollupSetup = `COALESCE((SELECT ` + database.SetupSQL(map[database.Setup]string{
	database.Installed: `count(*) = 4`,
	// The changes that a subscription applies fire no statement trigger.
	database.Watched: `NOT COALESCE(bool_or(unwatched.with_rows), false)
		AND NOT EXISTS (SELECT FROM pg_catalog.pg_subscription_rel WHERE srrelid = e.oid)`,
	database.WatchesEmpty: `bool_or(unwatched.with_rows) IS NULL`,
	database.HasPruned:    `bool_or(c.relname = 'usage_pruned' AND pg_relation_size(c.oid) > 0)`,
	database.ReadsState:   `bool_or(c.relname = 'usage_rollup_state' AND has_table_privilege(c.oid, 'SELECT'))`,
	database.ReadsPruned:  seesAll + `bool_or(c.relname = 'usage_pruned' AND has_table_privilege(c.oid, 'SELECT'))`,
	database.ReadsRollups: seesAll + `bool_and(c.relname = 'usage_pruned' OR has_table_privilege(c.oid, 'SELECT'))`,
	database.WritesRollups: seesAll + `bool_and(CASE c.relname
		WHEN 'usage_pruned' THEN true
		WHEN 'usage_rollup_state' THEN has_table_privilege(c.oid, 'UPDATE')
		WHEN 'usage_changes' THEN has_table_privilege(c.oid, 'DELETE')
		ELSE has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE') END)`,
}) + `
	FROM pg_catalog.pg_class e JOIN pg_catalog.pg_class c USING (relnamespace), (` + unwatched + `) AS unwatched
	WHERE e.oid = to_regclass('usage_events') AND c.relname IN ` + database.RollupTables + `
	GROUP BY e.oid), 0)`

const seesAll = `NOT row_security_active(e.oid) AND `

// unwatched gives NULL if usage_events and all its partitions have working triggers, and else
// whether any of those that lack them may have rows. A trigger does not work if its function
// cannot find the tables, as after their schema has been renamed.
//
// pg_partition_tree would lock the partitions before their parent, and so deadlock with DDL.
const unwatched = `WITH RECURSIVE tree (id) AS (
		SELECT to_regclass('usage_events')::oid UNION ALL SELECT inhrelid FROM pg_catalog.pg_inherits JOIN tree ON inhparent = id)
	SELECT bool_or(id = to_regclass('usage_events') OR pg_relation_size(id) > 0) AS with_rows FROM tree
	WHERE 4 > (SELECT count(*) FROM pg_catalog.pg_trigger WHERE tgrelid = id AND tgname LIKE 'usage_rollups_on_%' AND tgenabled IN ('O', 'A')
		AND (SELECT proconfig[1] = 'search_path=' || pronamespace::regnamespace || ', pg_temp' AND has_schema_privilege(proowner, pronamespace, 'USAGE')
			FROM pg_catalog.pg_proc p WHERE p.oid = tgfoid))`
