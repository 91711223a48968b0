package dashboard_test

import (
	"context"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestBudgetsNearTheirEndComeFirst(t *testing.T) {
	usage, err := dbi.New(dbi.Config{Path: filepath.Join(t.TempDir(), "usage.sqlite")})
	require.NoError(t, err)
	defer usage.Close(context.Background())
	limiter, err := limit.New(limit.Config{Ledger: ledger.New(usage)})
	require.NoError(t, err)
	defer limiter.Close(context.Background())
	s := newSite(t, func(c *dashboard.Config) { c.Usage, c.Limits = usage, limiter })

	for keyID, spent := range map[string]float64{"a": 10, "b/x": 85, "c": 100} {
		_, err := usage.Store(t.Context(), event(keyID, "m", spent))
		require.NoError(t, err)
		require.NoError(t, limiter.Set(t.Context(), limit.Limit{KeyID: keyID[:1], Unit: limit.USD, Max: 100, Per: limit.Ever}))
	}
	assert.Regexp(t, `1 used up 1 near the end .* c All models \$100.00 in all 100.0% \$100.00 used, nothing left never .* `+
		`b All models .* 85.0% \$85.00 used, only \$15.00 left .* a All models .* \$90.00 left`, s.open("?page=budgets").text())
	assert.Equal(t, [][]string{
		{"key_id", "model", "unit", "per", "zone", "max", "used", "resets"}, {"b", "", "usd", "ever", "UTC", "100", "85", ""},
	}, s.csv("?page=budgets&key=b/x"))
	assert.Contains(t, s.open(march).text(), "Spend $195.00")

	change := s.open("?page=budgets").link("Change")
	require.NoError(t, usage.Close(t.Context()))
	p := s.post(change, "max", "123")
	assert.Equal(t, http.StatusServiceUnavailable, p.status)
	assert.Contains(t, p.html, `name="max" value="123"`)
}

func TestTheLifeOfALimit(t *testing.T) {
	s := newSite(t)
	set := s.post(s.open("?page=budgets").link("Set a limit"), "key", "acme", "model", "gpt-*", "max", "$1,000.50", "unit", "usd", "per", "week", "zone", "asia/tokyo")
	want := limit.Limit{KeyID: "acme", Model: "gpt-*", Unit: limit.USD, Max: 1000.5, Per: limit.Week, Zone: "Asia/Tokyo"}
	assert.Equal(t, []limit.Limit{want}, s.listLimits())
	list := s.open(set.header.Get("Location"))
	assert.Regexp(t, `The limit has been set.* \$1,000.50 a week .* 15:00 UTC`, list.text())

	assert.Contains(t, s.open(list.link("Change")).html, `name="max" value="1000.5"`)
	s.post(list.link("Change"), "max", "1.1k", "zone", "Asia/Tokyo")
	want.Max = 1100
	assert.Equal(t, []limit.Limit{want}, s.listLimits())

	fields := []string{"key", "acme/", "model", "gpt-*", "max", "7", "unit", "usd", "per", "week"}
	asked := s.post("?page=set-limit", fields...)
	assert.Contains(t, asked.text(), "There is such a limit already: $1,100.00 a week, in Asia/Tokyo.")
	assert.Equal(t, []limit.Limit{want}, s.listLimits())
	s.post("?page=set-limit", append(fields, "replace", asked.all(`name="replace" value="([^"]*)"`)[0])...)
	want.Max, want.Zone = 7, ""
	assert.Equal(t, []limit.Limit{want}, s.listLimits())

	assert.Equal(t, http.StatusSeeOther, s.post(list.link("Delete")).status)
	assert.Empty(t, s.listLimits())
	assert.Equal(t, http.StatusNotFound, s.post(list.link("Delete")).status)
}

func TestAWrongLimitFormComesBack(t *testing.T) {
	s := newSite(t)
	for _, c := range [][3]string{
		{"max", "", "must be a number"}, {"max", "-1", "must be a number"}, {"max", "1,50", "must be a number"}, {"max", "1.000", "must be a number"}, {"max", "NaN", "must be a number"},
		{"max", "1.5", "must be a whole number of tokens"}, {"zone", "Nowhere", "is not an IANA time zone"}, {"key", "acme/*", "The key id is no pattern"},
	} {
		p := s.post("?page=set-limit", "key", "acme", "max", "5", "unit", "tokens", "per", "day", c[0], c[1])
		assert.Equal(t, http.StatusUnprocessableEntity, p.status, c)
		assert.Contains(t, p.text(), c[2])
		assert.Equal(t, []string{c[1]}, p.all(`value="([^"]*)"[^>]*aria-invalid`))
		assert.Equal(t, []string{"tokens", "day"}, p.all(`value="(\w+)" selected`))
	}
	assert.Empty(t, s.listLimits())
}
