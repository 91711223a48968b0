package migrate

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

func TestAScriptIsSplitOnlyAtItsOwnSemicolons(t *testing.T) {
	assert.Equal(t, []string{
		`SELECT 'a;b', "c;d", E'\';'`, `DO $x$ a; $$ b; $x$`, "CREATE TRIGGER t AFTER INSERT ON x BEGIN a; b; END",
	}, splitStatements("\ufeff-- it's; a comment\r\n" + `SELECT 'a;b', "c;d", E'\';'; /* ; */ DO $x$ a; $$ b; $x$;
		CREATE TRIGGER t AFTER INSERT ON x BEGIN a; b; END;`)[:3])
}

func TestTablesComeFirstAndStatementsSayWhatTheyMake(t *testing.T) {
	const (
		table  = "CREATE TABLE IF NOT EXISTS Usage_Events(id int)"
		index  = `create unique index "By Pages" on usage_events using btree (pages)`
		other  = "CREATE INDEX audit_idx ON usage_events_audit (id)"
		column = "ALTER TABLE usage_events ADD COLUMN IF NOT EXISTS pricing text"
	)
	assert.Equal(t, script{
		tables: []statement{{text: "SET x = 1"}, {text: table, relation: "usage_events"}},
		rest: []statement{
			{text: index, relation: "by pages", index: &database.Index{Name: "By Pages", Unique: true, Definition: "using btree (pages)"}},
			{text: other, relation: "audit_idx"},
			{text: column, column: "pricing"},
		},
	}, parseScript("BEGIN; SET x = 1;"+table+";"+index+";"+other+";"+column+"; COMMIT"))
}
