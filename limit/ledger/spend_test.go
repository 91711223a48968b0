package ledger_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/calendar"
	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/internal/usagedb"
	"github.com/tollgate/tollgate/limit/internal/protocol"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// Some are nearly under others, and some lie deeper than the rollups have rows for teams.
var keys = []string{
	"a", "a2", "a-b", "a/b", "a/b2", "a/b/c", "a/b/c/d", "a/b/c/d-", "a/b/c/d/e", "a/b/c/d/e/f", "é/ü", "/a", strings.Repeat("k", 1024),
}

func TestSpendIsTheSumOfTheEvents(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		ctx, random := t.Context(), rand.New(rand.NewPCG(1, 2))
		store := db.newStore(dbi.Config{FlushInterval: time.Hour})
		books := ledger.New(store)
		now := time.Date(2025, 3, 31, 18, 29, 30, 0, time.UTC)
		probes := probesAt(t, now)

		var events []usagestore.Event
		check := func(state string) {
			reply, err := books.Exchange(ctx, &protocol.Batch{Holder: "h", Probes: probes})
			require.NoError(t, err)
			for i, probe := range probes {
				require.Equal(t, viewOf(probe, events), reply.Views[i], "%s: %+v", state, probe)
			}
			for range 10 { // a key that is alone has a plan of another kind
				probe := probes[random.IntN(len(probes))]
				reply, err := books.Exchange(ctx, &protocol.Batch{Probes: []protocol.Probe{probe}})
				require.NoError(t, err)
				require.Equal(t, viewOf(probe, events), reply.Views[0], "%s: %+v alone", state, probe)
			}
		}
		add := func() {
			for range 300 {
				within := []time.Duration{2 * time.Minute, 2 * time.Hour, 48 * time.Hour, 70 * 24 * time.Hour}[random.IntN(4)]
				event := usagestore.Event{
					CreatedAt: now.Add(time.Duration(random.Int64N(int64(within))) - within/2).Truncate(time.Second),
					APIKeyID:  keys[random.IntN(len(keys))], Model: "answered",
					RequestedModel: []string{"llama", "Llama:latest", "llama:8b", "gpt"}[random.IntN(4)],
					CostTotalUSD:   float64(random.IntN(1e6)) / 1e7, TotalTokens: random.Int64N(1000),
				}
				_, err := store.Store(ctx, event)
				require.NoError(t, err)
				events = append(events, event)
			}
			_, err := store.Flush(ctx)
			require.NoError(t, err)
		}

		check("empty")
		add()
		check("before the rollups are built")
		require.NoError(t, store.UpdateRollups(ctx, nil))
		check("with rollups")
		add()
		check("with changes")
		_, err := store.Prune(ctx, now.AddDate(0, 0, -2))
		require.NoError(t, err)
		check("pruned")
		db.exec("UPDATE usage_rollup_state SET stale = 1, version = version + 1")
		check("stale")
	})
}

func probesAt(t *testing.T, now time.Time) (probes []protocol.Probe) {
	india, err := time.LoadLocation("Asia/Kolkata")
	require.NoError(t, err)
	periods := []protocol.Period{protocol.Forever}
	for unit, zone := range map[calendar.Unit]*time.Location{calendar.Minute: india, calendar.Day: time.UTC, calendar.Month: india} {
		start, end := unit.Period(now, zone)
		periods = append(periods, protocol.Period{Start: start.Unix(), End: end.Unix()})
	}
	for _, key := range append([]string{"", "nobody"}, keys...) {
		for _, period := range periods {
			ending := period.End-now.Unix() < 60
			probes = append(probes,
				protocol.Probe{Name: protocol.Name{KeyID: key, Unit: protocol.USD}, Period: period, Ending: ending},
				protocol.Probe{Name: protocol.Name{KeyID: key, Model: "llama", Unit: protocol.Tokens}, Period: period, Ending: ending})
		}
	}
	return probes
}

func viewOf(probe protocol.Probe, events []usagestore.Event) (view protocol.View) {
	for _, e := range events {
		amount := protocol.Amount(protocol.USD, e.CostTotalUSD)
		if probe.Unit == protocol.Tokens {
			amount = e.TotalTokens
		}
		switch second := e.CreatedAt.Unix(); {
		case !keytree.Under(e.APIKeyID, probe.KeyID) || second < probe.Start:
		case probe.Model != "" && e.RequestedModel != "llama" && e.RequestedModel != "Llama:latest":
		case second < probe.End:
			view.Used += amount
		case probe.Ending && second < probe.End+60:
			view.Ahead += amount
		}
	}
	return view
}

func TestModelsThatAClientMakesUpAreNotReadForAModelsLimit(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		store := db.newStore(dbi.Config{FlushInterval: time.Hour})
		work := usagedb.Work{Spend: []usagestore.Query{{Filter: usagestore.Filter{Under: "a"}, By: []usagestore.Dimension{usagestore.ByRequestedModel}}}}
		work.Read = func() []usagedb.Statement { return nil }
		for round := range 2 { // first from the events, and then from the rollups and the changes
			for _, e := range []usagestore.Event{{Model: "real", CostTotalUSD: 1e-9}, {Model: "made up"}, {Model: "invented"}} {
				e.APIKeyID = "a/b"
				_, err := store.Store(t.Context(), e)
				require.NoError(t, err)
			}
			_, err := store.Flush(t.Context())
			require.NoError(t, err)
			groups, err := store.LedgerDB().Run(t.Context(), work)
			require.NoError(t, err)
			require.Len(t, groups[0], 1)
			require.InEpsilon(t, float64(round+1)*1e-9, groups[0][0].TotalCostUSD, 1e-9)
			require.NoError(t, store.UpdateRollups(t.Context(), nil))
		}
	})
}
