package dbi_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/instant"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

var (
	sumsSeed   = flag.Uint64("sums.seed", 1, "seed of TestSumsEqualAScan")
	sumsRounds = flag.Int("sums.rounds", 1, "how often TestSumsEqualAScan plays each change")
)

// insertion is the statement with which another program would write events.
func insertion(events ...usagestore.Event) string {
	text := func(s string) string {
		if s == "" {
			return "NULL"
		}
		return "'" + strings.ReplaceAll(s, "'", "''") + "'"
	}
	rows := make([]string, len(events))
	for i, e := range events {
		rows[i] = fmt.Sprintf("('%s', %s, %s, %s, %s, %s, %s, %t, %d, %g)", instant.Format(e.CreatedAt), text(e.RequestID), text(e.APIKeyID),
			text(e.Model), text(e.RequestedModel), text(e.Provider), text(e.EndUser), e.OK, e.TotalTokens, e.CostTotalUSD)
	}
	return "INSERT INTO usage_events (created_at, request_id, api_key_id, model, requested_model, provider, end_user, ok, total_tokens, cost_total_usd) VALUES " +
		strings.Join(rows, ",")
}

func (s sample) events(n int) []usagestore.Event {
	events := make([]usagestore.Event, n)
	for i := range events {
		events[i] = s.event()
	}
	return events
}

// play is a table that several programs change.
type play struct {
	*database
	sample
	size    int // of the table at first
	proxies []*dbi.Store
	reader  usagestore.Reader
	pruned  []scanned
	horizon time.Time
	late    *sql.Tx // on PostgreSQL, a write that has its ids and has not committed
}

func (p *play) proxy() *dbi.Store { return oneOf(p.sample, p.proxies...) }

func (p *play) check(queries int) {
	p.Helper()
	rows := p.scan()
	p.requireLikeScan(p.reader, rows, p.pruned, usagestore.Query{Filter: usagestore.Filter{Limit: 5}})
	for range queries {
		q := p.query()
		if !q.Since.Before(p.horizon) && p.IntN(5) == 0 {
			q.By, q.EndUser = append(q.By, usagestore.ByEndUser), oneOf(p.sample, "", "u")
		}
		p.requireLikeScan(p.reader, rows, p.pruned, q)
	}
}

func (p *play) some() string { return fmt.Sprintf(" WHERE id %% 23 = %d", p.IntN(23)) }

func (p *play) commitLate() {
	if p.late != nil {
		require.NoError(p, p.late.Commit())
		p.late = nil
	}
}

// foldAtOnce has every proxy fold, and cuts some of them off.
func (p *play) foldAtOnce() {
	var folds sync.WaitGroup
	for i, proxy := range p.proxies {
		ctx, cancel := context.WithCancel(p.Context())
		defer cancel()
		if i > 0 {
			time.AfterFunc(time.Duration(p.Int64N(int64(50*time.Millisecond))), cancel)
		}
		folds.Go(func() {
			if err := proxy.UpdateRollups(ctx, nil); ctx.Err() == nil {
				assert.NoError(p, err)
			}
		})
	}
	folds.Wait()
}

func (p *play) prune() {
	p.commitLate()
	before := firstDay.Add(time.Duration(p.Int64N(int64(6 * 24 * time.Hour))))
	old := selected(p.scan(), usagestore.Filter{Until: before.Truncate(24 * time.Hour)})
	counts := make([]int64, len(p.proxies))
	var prunes sync.WaitGroup
	for i, proxy := range p.proxies {
		prunes.Go(func() {
			var err error
			counts[i], err = proxy.Prune(p.Context(), before)
			assert.NoError(p, err)
		})
	}
	prunes.Wait()
	require.Len(p, old, int(counts[0]+counts[1]+counts[2]))
	for _, r := range old {
		r.at = r.at.Truncate(15 * time.Minute)
		p.pruned = append(p.pruned, r)
		p.horizon = slices.MaxFunc([]time.Time{p.horizon, r.at.Truncate(24*time.Hour).AddDate(0, 0, 1)}, time.Time.Compare)
	}
}

// rebuild changes the table between the steps, and lets another proxy take one.
func (p *play) rebuild() {
	steps := 0
	require.NoError(p, p.proxy().Rebuild(p.Context(), func(float64) {
		if steps++; steps > 8 {
			return
		}
		if p.IntN(2) == 0 {
			p.exec("UPDATE usage_events SET total_tokens = total_tokens + 1"+p.some(), insertion(p.events(5)...))
		}
		if p.IntN(3) == 0 {
			ctx, cancel := context.WithCancel(p.Context())
			defer cancel()
			if err := p.proxy().UpdateRollups(ctx, func(float64) { cancel() }); ctx.Err() == nil {
				require.NoError(p, err)
			}
		}
		p.check(1)
	}))
}

func (p *play) changes() []func() {
	return []func(){
		func() { storeAll(p.T, p.proxy(), p.events(5)...) },
		func() { p.exec(insertion(p.events(p.size / 12)...)) },
		func() { // a replay
			p.writeSpool(fmt.Sprintf("usage-spool-h-%d.jsonl", p.Uint32()), linesOf(p.events(20)...))
			replayAll(p.T, p.proxies[0])
			p.awaitReplay(p.proxies[0])
		},
		func() { // an id that commits after later ones have been folded
			if p.commitLate(); p.backend == dbi.SQLite {
				p.exec("INSERT OR REPLACE INTO usage_events (id, created_at, total_tokens) SELECT min(id), max(created_at), 7 FROM usage_events")
				return
			}
			var err error
			p.late, err = p.outside.Begin()
			require.NoError(p, err)
			_, err = p.late.Exec(insertion(p.events(20)...))
			require.NoError(p, err)
			storeAll(p.T, p.proxy(), p.event())
			p.foldAtOnce()
		},
		p.commitLate,
		func() {
			p.exec("UPDATE usage_events SET cost_total_usd = -cost_total_usd, ok = NOT ok, pages = 3" + p.some())
		},
		func() { p.exec("UPDATE usage_events SET api_key_id = 'a/b', model = NULL" + p.some()) },
		func() { p.exec("UPDATE usage_events SET created_at = '" + instant.Format(p.time()) + "'" + p.some()) },
		func() { p.exec("DELETE FROM usage_events" + p.some()) },
		func() {
			p.exec("DELETE FROM usage_events WHERE api_key_id = 'a/c' OR id > (SELECT max(id) - 9 FROM usage_events)")
		},
		func() { // everything goes, and more comes in the same transaction
			p.commitLate()
			p.exec("BEGIN; " + p.pick("DELETE FROM usage_events; ", "TRUNCATE usage_events; ") + insertion(p.events(p.size/4)...) + "; COMMIT")
			if p.backend == dbi.PostgreSQL {
				p.pruned, p.horizon = nil, time.Time{}
			}
		},
		p.rebuild,
		p.prune, p.prune, p.foldAtOnce, p.foldAtOnce, p.foldAtOnce,
	}
}

// playAll takes the released table with rows in it, and plays every change on it in some order.
func playAll(db *database, dsn string, seed uint64) {
	p := &play{database: db, sample: sample{rand.New(rand.NewPCG(*sumsSeed, seed))}}
	defer p.commitLate()
	// A build takes several steps for so many events.
	p.size = map[dbi.Backend]int{dbi.PostgreSQL: 1500, dbi.SQLite: 300}[db.backend]
	p.exec(insertion(p.events(p.size)...))
	for i := range 3 {
		config := dbi.Config{DSN: dsn, OnLost: func(usagestore.Event, error) {}}
		if i == 0 {
			config.SpoolDir = db.spool
		}
		p.proxies = append(p.proxies, db.newStore(config))
	}
	p.reader = db.newReader(dsn)

	p.check(2)
	p.rebuild()
	p.check(10)
	for range *sumsRounds {
		changes := p.changes()
		for _, i := range p.Perm(len(changes)) {
			changes[i]()
			p.check(3)
		}
	}

	// The answers have come from the rollups, and not from a scan that stood in for them.
	p.commitLate()
	require.NoError(db, p.proxy().UpdateRollups(db.Context(), nil))
	p.check(10)
	assert.Zero(db, db.number("SELECT count(*) FROM usage_changes"))
	assert.Zero(db, db.number("SELECT count(*) FROM usage_rollups WHERE requests <= 0"))
	db.exec("UPDATE usage_rollups SET requests = 2 * requests")
	assert.Equal(db, 2*db.count()+len(p.pruned), requests(db, p.reader, usagestore.Filter{}))
}

func (db *database) newReader(dsn string) *dbi.Reader {
	reader, err := dbi.NewReader(dbi.Config{DSN: dsn, WriteTimeout: time.Minute})
	require.NoError(db, err)
	db.Cleanup(func() { _ = reader.Close() })
	return reader
}

func requests(db *database, reader usagestore.Reader, filter usagestore.Filter) int {
	db.Helper()
	report, err := reader.Report(db.Context(), filter)
	require.NoError(db, err)
	return int(report.Totals.Requests)
}

func TestSumsEqualAScan(t *testing.T) {
	testserver.Slow(t)
	onBothBackends(t, func(_ *testing.T, db *database) {
		db.createEvents()
		playAll(db, db.dsn, 1)
	})
}

func TestSumsEqualAScanOfPartitionsThroughPgBouncer(t *testing.T) {
	t.Parallel()
	db := newPostgres(t, testserver.NewDatabase(t))
	db.createPartitioned()
	playAll(db, testserver.NewPgBouncer(t, db.server, "transaction").DSN(), 2)
}

func TestSumsEqualAScanAfterKill9InTheMiddleOfFoldsAndPrunes(t *testing.T) {
	testserver.Slow(t)
	onBothBackends(t, func(t *testing.T, db *database) {
		s := sample{rand.New(rand.NewPCG(3, 3))}
		db.migrate()
		db.exec(insertion(s.events(500)...))
		want := usagestore.Query{By: allDimensions[:2], Step: usagestore.Day}
		before, reader := db.scan(), db.newReader(db.dsn)
		for round := range 8 {
			cmd := child(t, childJob{DSN: db.dsn, PruneBefore: firstDay.AddDate(0, 0, round)})
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			_, err = stdout.Read(make([]byte, 1))
			require.NoError(t, err)
			time.Sleep(time.Duration(s.Int64N(int64(300 * time.Millisecond)))) // any moment will do
			require.NoError(t, cmd.Process.Kill())
			require.EqualError(t, cmd.Wait(), "signal: killed")

			groups, err := reader.Summarize(t.Context(), want)
			require.NoError(t, err)
			require.Equal(t, sumsOfScan(before, want), sumsOfGroups(groups, want))
		}
	})
}
