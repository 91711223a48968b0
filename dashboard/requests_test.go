package dashboard_test

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

const requests = march + "&page=requests"

func (p page) requestIDs() []string {
	return p.all(`href="[^"]*id=([^&]*)&amp;(?:key=[^&]*&amp;)?page=request[&"]`)
}

func TestFindingARequest(t *testing.T) {
	s := newSite(t)
	a, b, c := event("acme/a", "gpt-4o-2024-08-06", 1), event("acme/b", "small", 1), at(noon.AddDate(-1, 0, 0), event("acme/a", "small", 1))
	a.RequestID, a.RequestedModel, a.EndUser = "a", "gpt-4o", "customer 1"
	b.RequestID, b.OK, c.RequestID = "b", false, "c"
	s.store(a, b, c)

	for query, want := range map[string][]string{
		"": {"b", "a"}, "key=acme": {"b", "a"}, "key=acme/b": {"b"}, "model=gpt-4o": {"a"}, "user=customer+1": {"a"},
		"outcome=Failed": {"b"}, "outcome=succeeded": {"a"}, "id=+c+&typed=1": {"c"}, "user=nobody": nil, "model=small&outcome=succeeded": nil,
	} {
		assert.Equal(t, want, s.open(requests+"&"+query).requestIDs(), query)
		assert.Len(t, s.csv(requests+"&"+query), 1+len(want), query)
	}
	assert.Equal(t, http.StatusNotFound, s.get("?page=request&id=d").status)
}

func TestPagesListEachRequestOnce(t *testing.T) {
	for _, factor := range []int64{1, 900, 50_000} {
		for _, filter := range []string{"", "&model=m", "&key=a&user=u", "&outcome=estimated"} {
			listEachOnce(t, factor, filter)
		}
	}
}

func listEachOnce(t *testing.T, factor int64, filter string) {
	t.Helper()
	s := newSite(t, func(c *dashboard.Config) { c.Usage = busy{Reader: c.Usage, factor: factor} })
	var want, got []string
	for i := range 180 {
		// More than a page in one instant, and then gaps of minutes, hours and months.
		late := time.Duration(max(i-120, 0))
		e := at(noon.Add(late*late*late*late*8*time.Second), event("a", "m", 1))
		e.EndUser, e.ErrorType = "u", meter.UsageEstimated
		e.RequestID = fmt.Sprint("r", i)
		s.store(e)
		want = append([]string{e.RequestID}, want...)
	}
	for link := "?page=requests&from=2026-03-10&to=2030-01-01&zone=Asia/Kolkata" + filter; link != ""; {
		p := s.open(link)
		got, link = append(got, p.requestIDs()...), p.link("Older")+p.link("Search further back")
		require.LessOrEqual(t, len(got), len(want))
		s.store(at(noon.AddDate(3, 6, 0), event("a", "m", 1))) // which must not shift the pages
	}
	assert.Equal(t, want, got, "%d %s", factor, filter)
}

func TestHowACostCameAbout(t *testing.T) {
	s := newSite(t)
	s.store(usagestore.Event{
		CreatedAt: noon, RequestID: "full", OK: true, Model: "m", InputTokens: 3000, OutputTokens: 500, TotalTokens: 3500, CachedTokens: new(int64(2000)),
		CostInputUSD: 0.0025, CostCacheReadUSD: new(0.0005), CostOutputUSD: 0.005, CostTotalUSD: 0.018,
		Pricing: `builtin@2026-08-21 model="my model" long_context tier=flex web_search=0.01 step:"a=b"=2e-05 novelty=7`,
	})
	text := s.open("?page=request&id=full").text()
	assert.Contains(t, text, "Input 1,000 $2.50 $0.002500 Cache reads 2,000 $0.25 $0.000500 Output 500 $10.00 $0.005000 Fees and other units $0.010000 Total 3,500 $0.018000")
	assert.Contains(t, text, "Price The built-in list, as of 2026-08-21 Priced as my model Long-context rates Yes Service tier flex novelty 7 Web search $0.010000 of the total A step on a=b $0.000020")
}

func TestEstimatedAndUnpricedRequestsStandOut(t *testing.T) {
	for name, c := range map[string]struct {
		event usagestore.Event
		want  []string
	}{
		"estimated":       {usagestore.Event{OK: true, TotalTokens: 9, Pricing: "custom", ErrorType: meter.UsageEstimated}, []string{"Estimated"}},
		"unpriced":        {usagestore.Event{OK: true, TotalTokens: 9}, []string{"Unpriced"}},
		"a price of zero": {usagestore.Event{OK: true, TotalTokens: 9, Pricing: "custom"}, nil},
		"priced by Perl":  {usagestore.Event{OK: true, TotalTokens: 9, CostTotalUSD: 1}, nil},
		"refused":         {usagestore.Event{Model: "m", StatusCode: 402}, nil},
	} {
		s := newSite(t)
		s.store(at(noon, c.event))
		assert.Equal(t, c.want, s.open(requests).all(`badge warn">(\w+)`), name)
		for _, kind := range []string{"Estimated", "Unpriced"} {
			assert.Equal(t, slices.Contains(c.want, kind), len(s.open(requests+"&outcome="+kind).requestIDs()) == 1, name)
			assert.Equal(t, slices.Contains(c.want, kind), len(s.csv(requests+"&outcome="+kind)) == 2, name)
		}
	}
}

// busy counts each of its events as many, and fails its lists after so many events, if at all.
type busy struct {
	usagestore.Reader
	factor    int64
	failAfter int
}

func (b busy) Summarize(ctx context.Context, q usagestore.Query) ([]usagestore.Group, error) {
	groups, err := b.Reader.Summarize(ctx, q)
	for i := range groups {
		groups[i].Requests *= b.factor
	}
	return groups, err
}

func (b busy) Events(ctx context.Context, f usagestore.Filter) iter.Seq2[usagestore.Event, error] {
	return func(yield func(usagestore.Event, error) bool) {
		given := 0
		for e, err := range b.Reader.Events(ctx, f) {
			if given++; given == b.failAfter {
				err = usagestore.ErrUnavailable
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func TestASearchForAnEndUserGoesBackInSteps(t *testing.T) {
	s := newSite(t, func(c *dashboard.Config) { c.Usage = busy{Reader: c.Usage, factor: 30_000} })
	var want, got []string
	for i := range 40 {
		e := at(noon.Add(time.Duration(-5*i)*time.Hour), event("a", "m", 1))
		if i%13 == 0 {
			e.RequestID, e.EndUser = fmt.Sprint("r", i), "rare"
			want = append(want, e.RequestID)
		}
		s.store(e)
	}
	pages := 0
	for link := requests + "&user=rare"; link != ""; pages++ {
		p := s.open(link)
		got, link = append(got, p.requestIDs()...), p.link("Search further back")
		require.Less(t, pages, 40)
	}
	assert.Equal(t, want, got)
	assert.Greater(t, pages, 5)

	assert.Len(t, s.csv(requests+"&user=rare"), 1+len(want))
}

// spy notes the ranges whose events are read.
type spy struct {
	usagestore.Reader
	read *time.Duration
}

func (s spy) Events(ctx context.Context, f usagestore.Filter) iter.Seq2[usagestore.Event, error] {
	*s.read += f.Until.Sub(f.Since)
	return s.Reader.Events(ctx, f)
}

func TestOnlyTimesThatCanHaveAMatchAreRead(t *testing.T) {
	var read time.Duration
	s := newSite(t, func(c *dashboard.Config) { c.Usage = spy{busy{Reader: c.Usage, factor: 400_000}, &read} })
	for day := range 20 {
		s.store(at(noon.AddDate(0, 0, day), event("a", fmt.Sprint("m", day), 1)))
	}
	for query, want := range map[string]time.Duration{"model=typo": 0, "model=typo&format=csv": 0, "model=m3": time.Hour, "model=m3&format=csv": 24 * time.Hour} {
		read = 0
		s.open(requests + "&" + query)
		assert.Equal(t, want, read, query)
	}
	p := s.get(requests + "&format=csv")
	assert.Equal(t, http.StatusBadRequest, p.status)
	assert.Contains(t, p.text(), "too many requests")
}

func TestAnExportThatFailsHalfwayIsNotAFile(t *testing.T) {
	s := newSite(t, func(c *dashboard.Config) { c.Usage = busy{Reader: c.Usage, factor: 1, failAfter: 200} })
	for range 200 {
		s.store(event("a", "m", 1))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { _ = recover() }() // as many hosts do
		s.ServeHTTP(w, r)
	}))
	defer server.Close()
	for range 2 { // the first has given its turn back
		response, err := server.Client().Get(server.URL + requests + "&format=csv")
		require.NoError(t, err)
		_, err = io.ReadAll(response.Body)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
		response.Body.Close()
	}
}

func TestPrunedRequestsAreExplained(t *testing.T) {
	usage, err := dbi.New(dbi.Config{Path: filepath.Join(t.TempDir(), "usage.sqlite")})
	require.NoError(t, err)
	defer usage.Close(context.Background())
	s := newSite(t, func(c *dashboard.Config) { c.Usage = usage })
	_, err = usage.Store(t.Context(), event("a", "m", 2))
	require.NoError(t, err)
	assert.NotContains(t, s.open(requests).text(), "pruned")

	_, err = usage.Prune(t.Context(), noon.AddDate(0, 0, 2))
	require.NoError(t, err)
	assert.Contains(t, s.open(requests).text(), "days that have been pruned")
	assert.Contains(t, s.open(march).text(), "Spend $2.00")
}

func TestNamesAreNoFormulas(t *testing.T) {
	for _, want := range []string{"'=1+1", "' @x", "'-2", "'\tx", "a;'=1", "a\n'+1", `a,"b"`, "a-b"} {
		name := strings.ReplaceAll(want, "'", "")
		s := newSite(t)
		e := event(name, name, 0.0000001)
		e.EndUser = name
		s.store(e)
		row := s.csv(requests)[1]
		assert.Equal(t, []string{want, want, "openai", want}, row[2:6])
		assert.Contains(t, row, "0.0000001")
		assert.Equal(t, want, s.csv(march + "&by=model")[1][0])
	}
}
