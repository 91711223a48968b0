package dbi_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/sql"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// releasedRole returns the DSN of a new role with the grants of the first release.
func (db *database) releasedRole() (name, dsn string) {
	role := db.role("GRANT INSERT, SELECT ON usage_events TO %[1]s; GRANT USAGE ON SEQUENCE usage_events_id_seq TO %[1]s")
	return role.User, db.dsn + " user=" + role.User + " password=" + role.Password
}

func TestARoleWithOnlyTheReleasedGrantsNeverGetsATotalThatLacksPrunedRows(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.createEvents()
	role, dsn := db.releasedRole()
	limited := db.newStore(dbi.Config{DSN: dsn})
	require.NoError(t, limited.Prepare(t.Context()))
	storeAll(t, limited, events(0, 3)...)
	db.requireExact(limited)
	_, err := limited.Prune(t.Context(), time.Now())
	require.ErrorContains(t, err, "permission denied")

	owner := db.withRollups(50)
	storeAll(t, limited, event(3)) // which now fires a trigger
	db.requireExact(limited)
	require.ErrorContains(t, limited.UpdateRollups(t.Context(), nil), "lacks a right")

	_, err = owner.Prune(t.Context(), someTime)
	require.NoError(t, err)
	_, err = limited.Report(t.Context(), usagestore.Filter{})
	require.ErrorIs(t, err, usagestore.ErrPruned)
	require.ErrorContains(t, err, "SELECT on usage_pruned")
	assert.Equal(t, 4, requests(db, limited, usagestore.Filter{Since: someTime}))

	// These are the grants in the script's first lines.
	grant := sql.RollupsPostgreSQL[strings.Index(sql.RollupsPostgreSQL, "GRANT"):strings.Index(sql.RollupsPostgreSQL, "<role>")]
	db.exec(strings.ReplaceAll(grant, "--", "") + role)
	require.NoError(t, limited.Rebuild(t.Context(), nil))
	assert.Equal(t, 54, requests(db, limited, usagestore.Filter{}))
}

func TestARowPolicyHoldsForSumsToo(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.withRollups(100)
	role, dsn := db.releasedRole()
	db.exec("GRANT ALL ON ALL TABLES IN SCHEMA public TO "+role, "ALTER TABLE usage_events ENABLE ROW LEVEL SECURITY",
		"CREATE POLICY own ON usage_events USING (api_key_id = 'a')")
	tenant := db.newStore(dbi.Config{DSN: dsn})
	assert.Equal(t, db.number("SELECT count(*) FROM usage_events WHERE api_key_id = 'a'"), requests(db, tenant, usagestore.Filter{}))
	require.Error(t, tenant.Rebuild(t.Context(), nil))
	assert.Equal(t, 100, db.rolledUp())
}

func TestRollupsFurtherDownTheSearchPathAreNotOurs(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	public := db.withRollups(10)
	db.exec("CREATE SCHEMA tenant")
	tenant := db.newStore(dbi.Config{DSN: db.dsn + " search_path=tenant,public"})
	storeAll(t, tenant, event(1))
	assert.Equal(t, 1, requests(db, tenant, usagestore.Filter{}))
	require.NoError(t, tenant.UpdateRollups(t.Context(), nil))
	assert.Equal(t, 1, requests(db, tenant, usagestore.Filter{}))
	assert.Equal(t, 10, requests(db, public, usagestore.Filter{}))
}

func TestChangesThatNobodyFoldsDoNotPileUp(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.noFolds = true
	store := db.withRollups(10)
	_, dsn := db.releasedRole()
	db.exec(strings.Repeat(insertion(event(1))+";", 100), "UPDATE usage_changes SET noted_at = noted_at - interval '25 hours'")
	storeAll(t, db.newStore(dbi.Config{DSN: dsn}), events(0, 200)...)
	assert.Less(t, db.number("SELECT count(*) FROM usage_changes"), 100)
	db.requireExact(store)
	require.NoError(t, store.UpdateRollups(t.Context(), nil))
	assert.Equal(t, 310, db.rolledUp())
}
