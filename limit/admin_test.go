package limit_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/limit"
)

func TestSetTakesLimitsAsPeopleWriteThem(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy()
		for written, zone := range map[string]string{
			"america/new_york": "America/New_York", "ASIA/TOKYO": "Asia/Tokyo", "utc": "UTC", "us/eastern": "US/Eastern",
			"africa/dar_es_salaam": "Africa/Dar_es_Salaam", "etc/gmt+5": "Etc/GMT+5", "Antarctica/McMurdo": "Antarctica/McMurdo", "": "UTC",
		} {
			p.set(limit.Limit{KeyID: " acme/ ", Model: "gpt-4o\n", Unit: "USD", Max: 5, Per: "Daily", Zone: written + "\r\n"})
			statuses, err := p.List(t.Context(), "acme/")
			require.NoError(t, err)
			require.Len(t, statuses, 1)
			assert.Equal(t, limit.Limit{KeyID: "acme", Model: "gpt-4o", Unit: limit.USD, Max: 5, Per: limit.Day, Zone: zone}, statuses[0].Limit)
		}
		assert.NoError(t, p.Delete(t.Context(), limit.Limit{KeyID: "acme", Model: "gpt-4o", Unit: "usd", Per: "DAY"}))
		assert.ErrorIs(t, p.Delete(t.Context(), budget("acme", 0)), limit.ErrNotFound)
	})
}

func TestSetNamesWhatIsWrong(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		p := f.proxy()
		for field, limits := range map[string][]limit.Limit{
			"Limit.Unit":  {{Per: limit.Day}, {Unit: "eur", Per: limit.Day}},
			"Limit.Per":   {{Unit: limit.USD}, {Unit: limit.USD, Per: "year"}},
			"Limit.Max":   {budget("a", -1), budget("a", math.NaN()), budget("a", math.Inf(1)), rate("a", 1.5)},
			"Limit.KeyID": {budget("*", 1), budget("acme/*", 1), budget("/", 1), budget("a\x00", 1), budget(strings.Repeat("a", 1025), 1)},
			"Limit.Model": {{Model: "\xff", Unit: limit.USD, Per: limit.Day}},
			"Limit.Zone":  {{Unit: limit.USD, Per: limit.Day, Zone: "Mars/Olympus"}, {Unit: limit.USD, Per: limit.Day, Zone: "Local"}},
		} {
			for _, l := range limits {
				assert.ErrorContains(t, p.Set(t.Context(), l), field, "%+v", l)
			}
		}
		assert.Zero(t, p.Stats().Limits)
	})
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	_, err := limit.New(limit.Config{})
	assert.ErrorContains(t, err, "Config.Ledger")
	_, err = limit.New(limit.Config{Ledger: limit.NewMemoryLedger(), Thresholds: []float64{80}})
	assert.ErrorContains(t, err, "Config.Thresholds")
}

func TestListLooksDownAndStatusUp(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		all := limit.Limit{Unit: limit.Tokens, Max: math.MaxFloat64, Per: limit.Ever}
		team := limit.Limit{KeyID: "acme", Unit: limit.USD, Max: 5, Per: limit.Week}
		p := f.proxy(budget("acme2", 1), rate("acme/alice", 9), team, all)
		require.Equal(t, admitted, p.serve("acme/alice", 2))
		want := []limit.Status{
			{Limit: all, Used: 100},
			{Limit: team, Used: 2, Resets: time.Date(2000, 1, 3, 0, 0, 0, 0, time.UTC)},
			{Limit: rate("acme/alice", 9), Used: 1, Resets: time.Date(2000, 1, 1, 0, 1, 0, 0, time.UTC)},
		}
		below, err := p.List(t.Context(), "acme")
		require.NoError(t, err)
		assert.Equal(t, want[1:], below)
		above, err := p.Status(t.Context(), "acme/bob")
		require.NoError(t, err)
		assert.Equal(t, want[:2], above)
	})
}
