package dbi_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

var nextMidnight = someTime.Add(12 * time.Hour)

func eventAt(n int, at time.Time) usagestore.Event {
	e := event(n)
	e.CreatedAt = at
	return e
}

func TestPruneTakesWholeDaysAndLeavesQuarterHours(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.newStore(dbi.Config{})
		storeAll(t, store, eventAt(1, someTime.Add(10*time.Minute)), eventAt(2, nextMidnight.Add(-time.Microsecond)), eventAt(3, nextMidnight))
		for _, c := range []struct {
			before time.Time
			want   int64
		}{{time.Time{}, 0}, {nextMidnight.Add(-1), 0}, {nextMidnight.Add(23 * time.Hour).In(time.FixedZone("", 7200)), 2}, {nextMidnight, 0}} {
			deleted, err := store.Prune(t.Context(), c.before)
			require.NoError(t, err)
			assert.Equal(t, c.want, deleted, c.before)
		}
		_, err := store.Prune(t.Context(), time.Now().AddDate(0, 0, 2))
		require.ErrorContains(t, err, "future")

		assert.Equal(t, 1, db.count())
		assert.Equal(t, 3, requests(db, store, usagestore.Filter{}))
		assert.Equal(t, 1, requests(db, store, usagestore.Filter{Until: someTime.Add(time.Minute)}))
		assert.Equal(t, 2, requests(db, store, usagestore.Filter{Since: someTime.Add(time.Minute)}))

		byUser := usagestore.Query{By: []usagestore.Dimension{usagestore.ByEndUser}}
		_, err = store.Summarize(t.Context(), byUser)
		require.ErrorIs(t, err, usagestore.ErrPruned)
		require.ErrorContains(t, err, "before 2026-10-02")
		require.NotErrorIs(t, err, usagestore.ErrUnavailable)
		_, err = store.Report(t.Context(), usagestore.Filter{RequestID: "r1"})
		require.ErrorIs(t, err, usagestore.ErrPruned)
		byUser.Since = nextMidnight
		groups, err := store.Summarize(t.Context(), byUser)
		require.NoError(t, err)
		assert.Len(t, groups, 1)
	})
}

func TestAReplayCountsNoPrunedEventAgainAndDropsNoneSilently(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		var lost losses
		store := db.newStore(dbi.Config{SpoolDir: db.spool, OnLost: lost.add})
		storeAll(t, store, event(1), eventAt(2, nextMidnight))
		db.exec("UPDATE usage_events SET provider = 'corrected'")
		_, err := store.Prune(t.Context(), nextMidnight)
		require.NoError(t, err)

		duringAnOutage, likeAPrunedOne := eventAt(3, someTime.Add(time.Hour)), event(7)
		db.writeSpool("usage-spool-h-1.jsonl", linesOf(event(1), eventAt(2, nextMidnight), duringAnOutage, likeAPrunedOne))
		replayAll(t, store)
		db.awaitReplay(store)
		require.NoError(t, store.Close(t.Context()))

		assert.Equal(t, 3, requests(db, db.newReader(db.dsn), usagestore.Filter{}))
		assert.Equal(t, []string{"r1", "r7"}, lost.ids)
		require.ErrorIs(t, lost.last, usagestore.ErrRefused)
		require.ErrorContains(t, lost.last, "pruned")
		assert.Len(t, db.spooled("rejected"), 2)
	})
}

func TestPruneDeletesNothingWithoutAPlaceForTheSums(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.createEvents()
		store := db.newStore(dbi.Config{DisableAutoMigrate: true})
		storeAll(t, store, event(1))
		_, err := store.Prune(t.Context(), nextMidnight)
		require.ErrorContains(t, err, "DisableAutoMigrate")
		assert.Equal(t, 1, db.count())
	})
}

func TestPruneEndsIfATriggerKeepsTheRows(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.prepared(dbi.Config{})
		storeAll(t, store, event(1))
		db.exec(db.pick("CREATE TRIGGER keep BEFORE DELETE ON usage_events BEGIN SELECT RAISE(IGNORE); END",
			"CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; "+
				"CREATE TRIGGER keep BEFORE DELETE ON usage_events FOR EACH ROW EXECUTE FUNCTION keep()"))
		_, err := store.Prune(t.Context(), nextMidnight)
		require.ErrorContains(t, err, "trigger")
		assert.Equal(t, 1, requests(db, store, usagestore.Filter{}))
	})
}
