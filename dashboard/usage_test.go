package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/usagestore"
)

func at(t time.Time, e usagestore.Event) usagestore.Event {
	e.CreatedAt = t
	return e
}

func TestTotalsStandBesideThoseOfThePeriodBefore(t *testing.T) {
	s := newSite(t)
	cached, failed := event("acme/a", "m", 1200.5), event("acme/b", "m", 0)
	cached.CachedTokens, failed.OK = new(int64(50)), false
	first := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	s.store(at(first, cached), failed, at(first.Add(-time.Microsecond), event("acme/a", "m", 1000)),
		at(first.AddDate(0, 1, 0), event("acme/a", "m", 5)), at(first.AddDate(0, 0, -29), event("acme/a", "m", 7)))

	text := s.open(march).text()
	assert.Contains(t, text, "Spend $1,200.50 $600.25 a request ↑ 20.1% from $1,000.00")
	assert.Contains(t, text, "Requests 2 120 tokens each ↑ 100.0% from 1")
	assert.Contains(t, text, "Cache hits 50 tokens, 25.0% of the input 0 before")
	assert.Contains(t, text, "Errors 1 50.0% of requests")
	assert.Contains(t, text, "compared with Feb 1 – Feb 28, 2026.")
}

func TestTodayIsComparedWithAsMuchOfYesterday(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(9 * time.Hour) // from midnight
		s, now := newSite(t), time.Now()
		s.store(at(now, event("a", "m", 3)), at(now.Add(-25*time.Hour), event("a", "m", 4)), at(now.Add(-23*time.Hour), event("a", "m", 100)))
		assert.Contains(t, s.open("?range=today").text(), "↓ 25.0% from $4.00")
	})
}

func TestGoingDownTheKeyTree(t *testing.T) {
	s := newSite(t)
	s.store(event("acme/search/alice", "small", 1), event("acme/search/alice", "large", 2), event("acme/search/bob", "large", 4),
		event("acme/search", "large", 8), event("acme/ads", "large", 16), event("", "large", 32))

	p := s.open(march)
	assert.Contains(t, p.text(), "(no key) 50.8% $32.00 1 120 0.0% 0 acme 49.2% $31.00 5")
	p = s.open(s.open(p.link("acme")).link("search"))
	assert.Regexp(t, `search \(itself\) 53.3% \$8.00 .* bob 26.7% \$4.00 .* alice 20.0% \$3.00`, p.text())
	p = s.open(p.link("alice"))
	assert.Regexp(t, `All keys / acme / search / alice .* By model .* large 66.7% \$2.00 .* small 33.3% \$1.00`, p.text())
	assert.Contains(t, s.open(p.link("small")).text(), "Spend $1.00")

	assert.Equal(t, [][]string{
		{"key", "cost_usd", "requests", "failed", "input_tokens", "output_tokens", "total_tokens", "cached_tokens", "cache_write_tokens"},
		{"acme/ads", "16", "1", "0", "100", "20", "120", "0", "0"},
		{"acme/search", "15", "4", "0", "400", "80", "480", "0", "0"},
	}, s.csv(march+"&key=acme"))
	assert.Equal(t, []string{"openai", "63"}, s.csv(march + "&by=Provider")[1][:2])
}

func TestTheChartFollowsTheZone(t *testing.T) {
	s := newSite(t)
	s.store(at(noon.Add(4*time.Hour), event("a", "m", 2)))
	assert.Contains(t, s.open(march).html, `aria-label="Tue, Mar 10, 2026: $2.00"`)
	tokyo := s.open(march + "&zone=Asia/Tokyo")
	assert.Contains(t, tokyo.html, `aria-label="Wed, Mar 11, 2026: $2.00"`)
	assert.Equal(t, []string{"$0", "$0.50", "$1", "$1.50", "$2"}, tokyo.all(`class="y"[^>]*>([^<]*)`))
	assert.Equal(t, []string{"2026-03-11T00:00:00+09:00", "a", "2"}, s.csv(march + "&zone=Asia/Tokyo&rows=periods")[1][:3])

	const periods = `class="period" href="([^"]*)"`
	day := s.open(tokyo.all(periods)[10])
	assert.Contains(t, day.html, `aria-label="Wed, Mar 11, 01:00 JST: $2.00"`)
	assert.Regexp(t, "Mar 11, (2026, )?01:00:00 a m", s.open(day.all(periods)[1]).text())

	assert.Len(t, s.open("?from=2026-03-08&to=2026-03-10&step=hour&zone=America/New_York").all(periods), 71, "the clocks skip an hour")
}

// With many parts, the largest are asked for one by one. The chart must be the same.
func TestAChartOfManyKeysHasTheLargestAndTheRest(t *testing.T) {
	for _, keys := range []int{10, 120} {
		s := newSite(t)
		s.store(event("acme", "m", 1000))
		for i := range keys {
			s.store(event(fmt.Sprintf("acme/k%03d/x", i), "m", float64(1+100*max(5-i, 0))))
		}
		p := s.open(march + "&key=acme")
		assert.Contains(t, p.text(), fmt.Sprintf("Tue, Mar 10, 2026 acme (itself) $1,000.00 k000 $501.00 k001 $401.00 k002 $301.00 k003 $201.00 k004 $101.00 "+
			"%d more $%[1]d.00 Total $2,%d.00", keys-5, 500+keys))

		rows := 0
		for link := march + "&key=acme"; link != ""; link = p.link("Next") {
			p = s.open(link)
			rows += len(p.all(`(<th scope="row">)`))
		}
		assert.Equal(t, keys+1, rows)
	}
}

func TestWrongAddressesAreRefusedBeforeTheStoreIsAsked(t *testing.T) {
	s := newSite(t)
	s.usage.Fail(usagestore.ErrUnavailable)
	for link, cause := range map[string]string{
		"?from=0001-01-01&to=9999-12-31":           `"0001-01-01" is not a date`,
		"?from=1980-01-01&to=8999-12-31":           "at most 5 years",
		"?from=1980-01-01&format=csv":              "at most 5 years",
		"?from=2026-03-02&to=2026-03-01":           "ends on Mar 1, 2026, before it begins",
		"?from=2026-02-30":                         "is not a date",
		"?range=12m&step=hour":                     "at most 400 bars",
		"?range=forever":                           "is not a range",
		"?zone=Mars/Olympus":                       "is not a time zone",
		"?measure=joy":                             "is not a measure",
		"?by=end_user":                             "split by key, model or provider",
		"?key=a;b":                                 "is malformed",
		"?model=%ff":                               "is not text",
		"?page=budgets&key=a%09b":                  "No limit can be on that key id",
		"?page=requests&outcome=maybe":             "succeeded, failed,",
		"?page=requests&before=noon":               "is not a time",
		"?page=requests&skip=99999999999999999999": "cannot begin at row",
	} {
		p := s.get(link)
		assert.Equal(t, http.StatusBadRequest, p.status, link)
		assert.Contains(t, p.text(), cause)
	}
	assert.Contains(t, s.get("?from=2026-03-02&to=2026-03-01").html, `name="from" value="2026-03-02"`, "the form comes back")
}

func TestInputAsPeopleWriteIt(t *testing.T) {
	s := newSite(t)
	s.store(event("acme", "m", 2))
	for _, link := range []string{
		"?from=2026/3/1&to=31+mar+2026", "?from=20260310&to=March+10,+2026", "?to=2026.03.10",
		march + "&typed=1&key=+acme/+&measure=Spend&step=DAY", march + "&zone=europe/berlin", march + "&zone=utc",
	} {
		assert.Contains(t, s.open(link).text(), "Spend $2.00", link)
	}
}

func TestAnOutageIsAPlainMessage(t *testing.T) {
	s := newSite(t)
	s.usage.Fail(errors.New("connect to db.internal: refused"))
	for _, link := range []string{"", "?format=csv", "?page=requests", "?page=requests&id=x&format=csv", "?page=request&id=x"} {
		p := s.get(link)
		assert.Equal(t, http.StatusServiceUnavailable, p.status, link)
		assert.Contains(t, p.text(), "The database is not answering")
		assert.NotContains(t, p.html, "db.internal")
	}
	assert.Contains(t, s.log.String(), "db.internal")
	s.open("?page=tokens")

	s.usage.Fail(nil)
	assert.Contains(t, s.open("").text(), "No usage in this range")
}

// stuck is a database that never answers for one key.
type stuck struct {
	usagestore.Reader
	working chan struct{}
}

func (s stuck) Summarize(ctx context.Context, q usagestore.Query) ([]usagestore.Group, error) {
	if q.Under != "slow" {
		return s.Reader.Summarize(ctx, q)
	}
	s.working <- struct{}{}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestOneViewerCannotTakeTheDatabase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requests = 100
		working, statuses := make(chan struct{}, requests), make(chan int, requests)
		s := newSite(t, func(c *dashboard.Config) {
			c.Usage = stuck{c.Usage, working}
			c.Access = func(r *http.Request) dashboard.Access { return dashboard.Access{Under: r.URL.Query().Get("key")} }
		})
		for range requests {
			go func() { statuses <- s.get("?key=slow").status }()
		}
		synctest.Wait()
		assert.Len(t, working, 2)
		require.Len(t, statuses, requests-64, "the line is bounded")
		assert.Equal(t, http.StatusTooManyRequests, <-statuses)
		s.open("?key=other")
		s.open("?key=slow&page=tokens")

		time.Sleep(16 * time.Second)
		assert.Len(t, statuses, requests-1, "every one has ended")

		start := time.Now()
		assert.Equal(t, http.StatusServiceUnavailable, s.get("?key=slow&format=csv").status)
		assert.Equal(t, 15*time.Second, time.Since(start))
	})
}
