package pg_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

// oneModelLookup is the query of Perl's store, and of any that knows no lists.
const oneModelLookup = `SELECT model FROM token_auth WHERE token_hash = $1 AND expires_at > now()`

func TestModelAndModelsStayInStep(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	stores := []*pg.Store{newStore(t, pg.Config{DSN: db.DSN()}), newStore(t, pg.Config{DSN: db.DSN(), Relation: "access_tokens"})}
	for _, step := range []struct {
		set, model string
		models     []string
	}{
		{`models = '{b*,a,c}'`, "a", []string{"b*", "a", "c"}},
		{`provider = 'other'`, "a", []string{"b*", "a", "c"}},
		{`model = 'a'`, "a", nil},
		{`model = 'ignored', models = '{a,*}'`, "a", []string{"a", "*"}},
		{`model = '*'`, "*", nil},
		{`models = '{*}'`, "", []string{"*"}},
		{`model = 'x'`, "x", nil},
		{`models = '{y}'`, "y", nil},
	} {
		db.Exec(t, `UPDATE access_tokens SET `+step.set)
		for _, store := range stores {
			row := lookUp(t, store, "T")
			assert.Equal(t, step.model, row.Model, step.set)
			assert.Equal(t, tokenstore.NewModels(step.models...), row.Models, step.set)
		}
		seen := testserver.Value[[]string](t, db, `SELECT ARRAY(`+oneModelLookup+`)`, digits("T"))
		if step.model == "" {
			assert.Empty(t, seen, "patterns alone are hidden from a reader of one model")
		} else {
			assert.Equal(t, []string{step.model}, seen, step.set)
		}
	}

	conn := db.Connect(t)
	for _, models := range []string{`{}`, `{a,""}`, `{a,NULL}`, `{{a},{b}}`} {
		_, err := conn.Exec(t.Context(), `UPDATE access_tokens SET models = '`+models+`'`)
		assert.ErrorContains(t, err, "constraint", models)
	}
}

func TestDefaultPrivilegesGiveNobodyTheRightToIssue(t *testing.T) {
	t.Parallel()
	db := testserver.NewDatabase(t)
	role := `"App ` + db.Name + `"`
	db.Exec(t, fmt.Sprintf(`CREATE ROLE %[1]s; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO %[1]s;
		ALTER DEFAULT PRIVILEGES GRANT INSERT ON TABLES TO PUBLIC`, role))
	var log testserver.Log
	admin := newAdmin(t, pg.Config{DSN: db.DSN(), Logger: log.Logger()})
	require.NoError(t, admin.Migrate(t.Context()))
	assert.Contains(t, log.String(), "App "+db.Name)

	conn := db.Connect(t)
	as := func(statement string) error {
		_, err := conn.Exec(t.Context(), "SET LOCAL ROLE "+role+"; "+statement)
		return err
	}
	values := ` VALUES ('` + digits("T") + `', 'A', NULL, NULL, 'infinity')`
	assert.NoError(t, as(`SELECT FROM token_auth`))
	assert.ErrorContains(t, as(`INSERT INTO access_tokens`+values), "permission denied")
	assert.ErrorContains(t, as(`UPDATE access_tokens SET models = '{*}'`), "permission denied")
	assert.ErrorContains(t, as(`INSERT INTO token_auth`+values), "cannot insert into view")

	db.Exec(t, `GRANT INSERT ON access_tokens TO `+role)
	require.NoError(t, admin.Migrate(t.Context()))
	assert.NoError(t, as(`INSERT INTO access_tokens`+values), "a grant on purpose stays")
}
