package dbi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestAStateThatIsLostOrOutOfDateLosesNoPrunedSum(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.withRollups(40)
		for days, damage := range []string{"DELETE FROM usage_rollup_state", "UPDATE usage_rollup_state SET pruned_rows = 0", "DELETE FROM usage_rollup_state"} {
			db.exec(damage)
			assert.Equal(t, 40, requests(db, store, usagestore.Filter{}))
			deleted, err := store.Prune(t.Context(), firstDay.AddDate(0, 0, 3+3*days))
			require.NoError(t, err)
			require.Positive(t, deleted)
			assert.Equal(t, 40, requests(db, store, usagestore.Filter{}))
		}
		require.NoError(t, store.Rebuild(t.Context(), nil))
		assert.Equal(t, 40-db.count(), db.number("SELECT pruned_rows FROM usage_rollup_state"))
	})
}

func TestAnOperatorsTriggerThatAmendsNewRowsLosesNoSum(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.noFolds = true
	store := db.withRollups(1)
	db.exec(`CREATE FUNCTION amend() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE usage_events SET total_tokens = 100 WHERE id = NEW.id; RETURN NULL; END';
		CREATE TRIGGER amend AFTER INSERT ON usage_events FOR EACH ROW EXECUTE FUNCTION amend()`, insertion(events(0, 1500)...))
	require.NoError(t, store.UpdateRollups(t.Context(), nil))
	db.requireExact(store)
}

func TestSumsFollowASchemaThatIsRenamed(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	require.NoError(t, db.withRollups(10).Close(t.Context()))
	db.exec(`ALTER SCHEMA public RENAME TO "Billing"`, "INSERT INTO \"Billing\".usage_events DEFAULT VALUES")
	store := db.newStore(dbi.Config{DSN: db.dsn + ` search_path='"Billing"'`})
	assert.Equal(t, 11, requests(db, store, usagestore.Filter{}))
	require.NoError(t, store.UpdateRollups(t.Context(), nil))
	storeAll(t, store, event(1))
	assert.Equal(t, 12, requests(db, store, usagestore.Filter{}))
}

func TestAPartitionThatIsMadeAheadCostsNoRebuild(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.createPartitioned()
	store := db.withRollups(10)
	db.exec("CREATE TABLE next PARTITION OF usage_events DEFAULT")
	testserver.Await(t, "it has its triggers", func() bool { return db.number("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'next'::regclass") == 4 })
	db.exec("UPDATE usage_rollups SET requests = 2 * requests", "INSERT INTO next (created_at) VALUES ('2031-01-01Z')")
	require.NoError(t, store.UpdateRollups(t.Context(), nil))
	assert.Equal(t, 21, db.rolledUp())
}

func TestAChangeThatOverflowsIsGotOverOnceItIsTakenBack(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.noFolds = true
		store := db.withRollups(1)
		storeAll(t, store, event(0), event(6))
		require.NoError(t, store.UpdateRollups(t.Context(), nil))
		db.exec("UPDATE usage_events SET total_tokens = 9000000000000000000", "UPDATE usage_events SET total_tokens = 1")
		require.NoError(t, store.UpdateRollups(t.Context(), nil))
		db.requireExact(store)
	})
}

func TestTheRollupsCanBeRemovedAsTheManualSays(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		require.NoError(t, db.withRollups(10).Close(t.Context()))
		db.exec(db.pick(
			"DROP TRIGGER usage_rollups_on_insert; DROP TRIGGER usage_rollups_on_update; DROP TRIGGER usage_rollups_on_delete",
			"DROP FUNCTION usage_rollups_on_insert, usage_rollups_on_update, usage_rollups_on_delete, usage_rollups_on_truncate CASCADE"),
			"DROP TABLE usage_rollups; DROP TABLE usage_changes")
		store := db.newStore(dbi.Config{DisableAutoMigrate: true})
		storeAll(t, store, event(1))
		db.requireExact(store)
	})
}
