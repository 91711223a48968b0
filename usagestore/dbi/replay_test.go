package dbi_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

const aFile = "usage-spool-host-1.jsonl"

// perlsDatabase returns a copy of the database that the Perl module wrote.
func perlsDatabase(t *testing.T) *database {
	t.Helper()
	data, err := os.ReadFile(testserver.Reference(t, "perl-data/usage.sqlite"))
	require.NoError(t, err)
	db := newSQLite(t)
	require.NoError(t, os.WriteFile(db.path, data, 0o600))
	return db
}

func (db *database) copyPerlsSpool(name string) {
	db.Helper()
	require.NoError(db, os.CopyFS(db.spool, os.DirFS(testserver.Reference(db.T, "perl-data/"+name))))
}

func TestPerlsSpoolsReplayToPerlsRows(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		perls := perlsDatabase(t)
		perls.migrate()
		want := perls.rows()
		for _, name := range []string{"spool", "spool-claimed"} {
			db.copyPerlsSpool(name)
			store := db.newStore(dbi.Config{SpoolDir: db.spool})
			assert.Equal(t, dbi.ReplayResult{Replayed: 30, Consumed: 30}, replayAll(t, store))
			assert.Equal(t, want, db.rows())

			db.copyPerlsSpool(name)
			assert.Equal(t, dbi.ReplayResult{Replayed: 2, Consumed: 30}, replayAll(t, store), "two lines have no request id")
			db.exec("DELETE FROM usage_events")
		}
	})
}

func TestReplayRecognizesRowsThatPerlWrote(t *testing.T) {
	db := perlsDatabase(t)
	db.copyPerlsSpool("spool")
	assert.Equal(t, 2, replayAll(t, db.newStore(dbi.Config{SpoolDir: db.spool})).Replayed)
}

func TestReplayTakes500LinesAtATime(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.writeSpool(aFile, linesOf(events(0, 1200)...))
		replay := func(store *dbi.Store, want dbi.ReplayResult) {
			result, err := store.ReplaySpool(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, result)
		}
		first := db.newStore(dbi.Config{SpoolDir: db.spool})
		replay(first, dbi.ReplayResult{Replayed: 500, Consumed: 500, Remaining: true})
		require.NoError(t, first.Close(t.Context()))
		assert.Len(t, db.spooled(), 700)

		second := db.newStore(dbi.Config{SpoolDir: db.spool})
		replay(second, dbi.ReplayResult{Replayed: 500, Consumed: 500, Remaining: true})
		replay(second, dbi.ReplayResult{Replayed: 200, Consumed: 200})
		replay(second, dbi.ReplayResult{})
		replay(db.newStore(dbi.Config{}), dbi.ReplayResult{})
		db.assertOnceEach(1200)
	})
}

func TestARepeatMustAgreeInMoreThanIDAndTime(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.newStore(dbi.Config{SpoolDir: db.spool})
		var distinct []usagestore.Event
		for _, change := range []func(*usagestore.Event){
			func(*usagestore.Event) {},
			func(e *usagestore.Event) { e.TotalTokens = 20 },
			func(e *usagestore.Event) { e.InputTokens++ },
			func(e *usagestore.Event) { e.OutputTokens++ },
			func(e *usagestore.Event) { e.APIKeyID = "" },
			func(e *usagestore.Event) { e.Model = "" },
			func(e *usagestore.Event) { e.RequestID = "other" },
			func(e *usagestore.Event) { e.CreatedAt = e.CreatedAt.Add(time.Microsecond) },
			func(e *usagestore.Event) { e.CreatedAt = e.CreatedAt.Add(time.Second) },
		} {
			e := event(0)
			change(&e)
			distinct = append(distinct, e)
			db.writeSpool(aFile, linesOf(distinct...)+linesOf(e))
			assert.Equal(t, dbi.ReplayResult{Replayed: 1, Consumed: len(distinct) + 1}, replayAll(t, store))
		}
		assert.Equal(t, 100, db.number("SELECT sum(total_tokens) FROM usage_events"))
	})
}

func TestTwoReplayersWithTheSameEvents(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.migrate()
		db.writeSpool(aFile, linesOf(events(0, 500)...))
		db.writeSpool("usage-spool-host-2.jsonl", linesOf(events(0, 500)...))
		release := db.lock()
		var replayers sync.WaitGroup
		for range 2 {
			store := db.newStore(dbi.Config{SpoolDir: db.spool})
			replayers.Go(func() { replayAll(t, store) })
		}
		if db.backend == dbi.PostgreSQL {
			testserver.Await(t, "both have begun", func() bool { return db.server.Sessions(t, "wait_event_type = 'Lock'") == 2 })
		}
		release()
		replayers.Wait()
		db.assertOnceEach(500)
		assert.Empty(t, db.spooled())
	})
}

func TestARestartWithTheSameHostAndPidOverATornFile(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		closed := db.newStore(dbi.Config{SpoolDir: db.spool})
		require.NoError(t, closed.Close(t.Context()))
		storeAll(t, closed, event(0))
		files, _ := filepath.Glob(filepath.Join(db.spool, "*"))
		own := filepath.Base(files[0])
		process := strings.TrimSuffix(strings.TrimPrefix(own, "usage-spool-"), ".jsonl")
		db.writeSpool(own+".replay-"+process+"-1", linesOf(event(1)))
		db.writeSpool(own, linesOf(event(0))+linesOf(event(99))[:40])

		storeAll(t, closed, event(2))
		var log testserver.Log
		store := db.prepared(dbi.Config{SpoolDir: db.spool, Logger: log.Logger()})
		db.awaitReplay(store)
		db.assertOnceEach(3)
		assert.Equal(t, []string{linesOf(event(99))[:40] + "\n"}, db.spooled("rejected"))
		assert.Equal(t, 1, log.Count("a line cannot be read"))
		assert.EqualValues(t, 1, store.Stats().Unreadable)
	})
}

func TestSpoolFilesAsEditorsSaveThem(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		text := linesOf(events(0, 3)...)
		store := db.newStore(dbi.Config{SpoolDir: db.spool})
		for _, variant := range []string{
			strings.ReplaceAll(text, "\n", "\r\n"), "\ufeff" + text, "\n \n" + strings.ReplaceAll(text, "\n", "\t\n\r\n"), strings.TrimSpace(text),
		} {
			db.writeSpool(aFile, variant)
			assert.Equal(t, dbi.ReplayResult{Replayed: 3, Consumed: 3}, replayAll(t, store))
			db.exec("DELETE FROM usage_events")
		}
	})
}

func TestARefusalDuringAReplay(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.migrate()
		db.refuse()
		all := events(0, 20)
		all[7].Model = "bad"
		db.writeSpool(aFile, linesOf(all...))
		var lost losses
		store := db.newStore(dbi.Config{SpoolDir: db.spool, OnLost: lost.add, DisableAutoMigrate: true})

		db.exec("ALTER TABLE usage_events RENAME TO away")
		result, err := store.ReplaySpool(t.Context())
		require.ErrorContains(t, err, "usage_events")
		assert.Equal(t, dbi.ReplayResult{Remaining: true}, result)
		assert.Equal(t, linesOf(all...), strings.Join(db.spooled(), ""), "an error of the whole table leaves the spool alone")

		db.exec("ALTER TABLE away RENAME TO usage_events")
		assert.Equal(t, dbi.ReplayResult{Replayed: 19, Consumed: 20}, replayAll(t, store))
		assert.Zero(t, replayAll(t, store))
		assert.Equal(t, []string{"r7"}, lost.ids)
		assert.Equal(t, []string{linesOf(all[7])}, db.spooled("rejected"))
	})
}

func TestLiveWritesGetThroughDuringAReplay(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		testserver.Slow(t)
		const backlog = 5000
		db.writeSpool(aFile, linesOf(events(0, backlog)...))
		db.migrate()
		release := db.lock() // so that the replay cannot end before the first write has begun
		store := db.newStore(dbi.Config{SpoolDir: db.spool})
		require.NoError(t, store.Prepare(t.Context()))
		live := 0
		var writer sync.WaitGroup
		writer.Go(func() {
			for ; store.Stats().Replayed < backlog; live++ {
				_, err := store.Store(t.Context(), event(backlog+live))
				assert.NoError(t, err)
			}
		})
		testserver.Await(t, "a write waits", func() bool { return store.Stats().Queued == 1 })
		release()
		writer.Wait()
		db.assertOnceEach(backlog + live)
		assert.Less(t, db.number("SELECT min(id) FROM usage_events WHERE request_id = 'r5000'"), backlog)
	})
}

func TestAReplayGoesOnWhenRejectedCannotBeWritten(t *testing.T) {
	db := newSQLite(t)
	db.writeSpool("rejected", "a file in the way")
	db.writeSpool(aFile, `{"model":"no request id"}`+"\nhalf a li\n")
	var log testserver.Log
	assert.Equal(t, dbi.ReplayResult{Replayed: 1, Consumed: 2}, replayAll(t, db.newStore(dbi.Config{SpoolDir: db.spool, Logger: log.Logger()})))
	assert.Contains(t, log.String(), "half a li")
}

func TestAReplayThatIsTooSlowTakesSmallerBatches(t *testing.T) {
	t.Parallel()
	for setting, timeout := range map[string]time.Duration{"": time.Second, "statement_timeout=1000": time.Minute} {
		db := newPostgres(t, testserver.NewDatabase(t))
		db.migrate()
		db.trigger("PERFORM pg_sleep(0.05)")
		db.writeSpool(aFile, linesOf(events(0, 24)...))
		store := db.newStore(dbi.Config{DSN: db.dsn + " " + setting, SpoolDir: db.spool, WriteTimeout: timeout})
		require.NoError(t, store.Prepare(t.Context()))
		db.awaitReplay(store)
		db.assertOnceEach(24)
	}
}

// trigger makes PostgreSQL run a statement before each insert.
func (db *database) trigger(statement string) {
	db.exec(`CREATE OR REPLACE FUNCTION each_row() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN ` + statement + `; RETURN NEW; END$$;
		CREATE OR REPLACE TRIGGER each_row BEFORE INSERT ON usage_events FOR EACH ROW EXECUTE FUNCTION each_row()`)
}

func TestWhatATriggerRaises(t *testing.T) {
	t.Parallel()
	refused, postponed := usagestore.FlushResult{Written: 9, Lost: 1}, usagestore.FlushResult{Spooled: 10}
	db := newPostgres(t, testserver.NewDatabase(t))
	db.migrate()
	for code, want := range map[string]usagestore.FlushResult{
		"P0001": refused, "U0001": refused, "42501": refused, "53100": postponed, "40P01": postponed, "55P03": postponed,
	} {
		db.trigger("IF NEW.request_id = 'r4' THEN RAISE SQLSTATE '" + code + "'; END IF")
		store := db.newStore(dbi.Config{SpoolDir: t.TempDir(), FlushInterval: time.Hour})
		storeAll(t, store, events(0, 10)...)
		assert.Equal(t, want, flush(t, store), code)
		require.NoError(t, store.Close(t.Context()))
	}
}

func TestAReplayNeedsOnlyInsertAndSelect(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.noFolds = true
	storeAll(t, db.newStore(dbi.Config{}), event(0))
	config := db.role("GRANT INSERT ON usage_events TO %[1]s; GRANT USAGE ON usage_events_id_seq TO %[1]s")
	db.exec("REVOKE EXECUTE ON FUNCTION pg_logical_emit_message(boolean, text, text) FROM PUBLIC")
	db.writeSpool(aFile, linesOf(events(0, 999)...))

	var log testserver.Log
	config.SpoolDir, config.Logger = db.spool, log.Logger()
	store := db.newStore(config)
	storeAll(t, store, event(999))
	testserver.Await(t, "the replay is stuck", func() bool { return store.Stats().ReplayError != "" })
	assert.False(t, store.Stats().Up)
	assert.Contains(t, store.Stats().LastError, "permission denied")
	assert.False(t, storeAll(t, store, event(1000)).Spooled, "live writes go on")

	db.exec("GRANT SELECT ON usage_events TO " + config.User)
	db.awaitReplay(store)
	db.assertOnceEach(1001)
	assert.Empty(t, store.Stats().LastError)
	assert.Equal(t, 1, log.Count("\n"))
}
