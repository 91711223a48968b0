package usagetest

import (
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // the suite must not depend on the machine's zones

	"github.com/tollgate/tollgate/usagestore"
)

// readerTests are for a store that is a [usagestore.Reader] too.
var readerTests = []test{
	{"every field of a filter selects, alike in all three methods", testReaderFilters},
	{"summaries group by dimensions and by the key tree", testDimensions},
	{"summaries follow the calendar of their zone", testSteps},
	{"money adds up exactly", testMoney},
	{"events come whole", testWholeEvents},
	{"events come in order, and in pages", testPages},
	{"a wrong query is an error", testWrongQueries},
}

func (s subject) reader() usagestore.Reader { return s.store.(usagestore.Reader) }

func (s subject) summarize(query usagestore.Query) []usagestore.Group {
	s.Helper()
	groups, err := s.reader().Summarize(s.Context(), query)
	s.check(err)
	return groups
}

func (s subject) events(filter usagestore.Filter) (events []usagestore.Event) {
	s.Helper()
	for e, err := range s.reader().Events(s.Context(), filter) {
		s.check(err)
		events = append(events, e)
	}
	return events
}

// tokensOf names events by their TotalTokens.
func tokensOf(events []usagestore.Event) (tokens []int64) {
	for _, e := range events {
		tokens = append(tokens, e.TotalTokens)
	}
	return tokens
}

// addTeams stores events whose tokens are powers of two, so that a sum says which are in it.
func (s subject) addTeams() {
	for i, e := range []usagestore.Event{
		{APIKeyID: "acme", Model: "m-1", RequestedModel: "m", Provider: "p", OK: true},
		{APIKeyID: "acme/search", Model: "m", Provider: "p", EndUser: "u"},
		{APIKeyID: "acme/search/ann", Model: "m-1", RequestedModel: "m", Provider: "q", OK: true, EndUser: "u"},
		{APIKeyID: "acme/ads/a/b/c", Model: "n", Provider: "q", OK: true}, //nolint:gosec // a key id is no secret
		{APIKeyID: "acme2", Model: "n", OK: true},
		{APIKeyID: "acme-x/y", Model: "n"},
		{APIKeyID: "a%/_", Model: "n", OK: true},
	} {
		e.CreatedAt, e.RequestID, e.TotalTokens, e.CostTotalUSD = noon, fmt.Sprint("r", i), 1<<i, float64(int(1)<<i)
		s.add(e)
	}
}

func testReaderFilters(s subject) {
	s.addTeams()
	for filter, want := range map[usagestore.Filter]int64{
		{}:                                       127,
		{Under: "acme"}:                          1 + 2 + 4 + 8,
		{Under: "acme/search"}:                   2 + 4,
		{Under: "acme/ads/a/b"}:                  8,
		{Under: "acme/sea"}:                      0,
		{Under: "ACME"}:                          0,
		{Under: "a%"}:                            64,
		{Under: "acme", APIKeyID: "acme/search"}: 2,
		{Under: "acme", APIKeyID: "acme2"}:       0,
		{Model: "m"}:                             2,
		{RequestedModel: "m"}:                    1 + 2 + 4,
		{EitherModel: "m"}:                       1 + 2 + 4,
		{EitherModel: "m-1"}:                     1 + 4,
		{Provider: "q"}:                          4 + 8,
		{EndUser: "u"}:                           2 + 4,
		{RequestID: "r3"}:                        8,
		{Outcome: usagestore.Failed}:             2 + 32,
		{Outcome: usagestore.Succeeded, Under: "acme/search"}: 4,
	} {
		report := s.report(filter)
		got := [4]int64{report.Totals.TotalTokens}
		for _, e := range report.Recent {
			got[1] += e.TotalTokens
		}
		for _, g := range s.summarize(usagestore.Query{Filter: filter}) {
			got[2] += g.TotalTokens
		}
		for _, e := range s.events(filter) {
			got[3] += e.TotalTokens
		}
		expect(s, fmt.Sprintf("the totals, recent events, summary and events for %+v", filter), got, [4]int64{want, want, want, want})
	}
}

func testDimensions(s subject) {
	s.addTeams()
	list := func(under string, depth int, by ...usagestore.Dimension) (lines []string) {
		for _, g := range s.summarize(usagestore.Query{Filter: usagestore.Filter{Under: under}, By: by, Depth: depth}) {
			lines = append(lines, fmt.Sprintf("%s|%s|%s|%s|%s %d/%d $%v", g.APIKeyID, g.Model, g.RequestedModel, g.Provider, g.EndUser, g.Failed, g.Requests, g.TotalCostUSD))
		}
		return lines
	}
	expect(s, "all at once", list("", 0), []string{"|||| 2/7 $127"})
	expect(s, "nothing", list("nobody", 0), nil)
	expect(s, "companies", list("", 1, usagestore.ByKey), []string{"a%|||| 0/1 $64", "acme-x|||| 1/1 $32", "acme2|||| 0/1 $16", "acme|||| 1/4 $15"})
	expect(s, "teams", list("acme", 2, usagestore.ByKey), []string{"acme/ads|||| 0/1 $8", "acme/search|||| 1/2 $6", "acme|||| 0/1 $1"})
	expect(s, "keys and models", list("acme/search", 0, usagestore.ByModel, usagestore.ByKey), []string{"acme/search/ann|m-1||| 0/1 $4", "acme/search|m||| 1/1 $2"})
	expect(s, "the other dimensions", list("acme", 0, usagestore.ByRequestedModel, usagestore.ByProvider, usagestore.ByEndUser),
		[]string{"||n|q| 0/1 $8", "||m|q|u 0/1 $4", "||m|p|u 1/1 $2", "||m|p| 0/1 $1"})
}

func testSteps(s subject) {
	// An event every quarter hour, from Saturday to Wednesday. On Sunday Berlin's clocks go forward.
	first := time.Date(2026, 3, 28, 0, 0, 0, 0, time.UTC)
	for i := range 4 * 96 {
		s.add(usagestore.Event{CreatedAt: first.Add(time.Duration(i) * 15 * time.Minute)})
	}
	list := func(step usagestore.Step, name string, filter usagestore.Filter) (lines []string) {
		zone, err := time.LoadLocation(name)
		s.check(err)
		for _, g := range s.summarize(usagestore.Query{Filter: filter, Step: step, Zone: zone}) {
			lines = append(lines, fmt.Sprint(g.Start.Format("Jan 2 15:04 -07:00 "), g.Requests))
		}
		return lines
	}
	expect(s, "days", list(usagestore.Day, "Europe/Berlin", usagestore.Filter{}), []string{
		"Mar 28 00:00 +01:00 92", "Mar 29 00:00 +01:00 92", "Mar 30 00:00 +02:00 96", "Mar 31 00:00 +02:00 96", "Apr 1 00:00 +02:00 8",
	})
	expect(s, "weeks", list(usagestore.Week, "UTC", usagestore.Filter{}), []string{"Mar 23 00:00 +00:00 192", "Mar 30 00:00 +00:00 192"})
	expect(s, "months", list(usagestore.Month, "Asia/Kathmandu", usagestore.Filter{}), []string{"Mar 1 00:00 +05:45 361", "Apr 1 00:00 +05:45 23"})
	expect(s, "hours", list(usagestore.Hour, "Asia/Kolkata", usagestore.Filter{Since: first.Add(1), Until: first.Add(2 * time.Hour)}), []string{
		"Mar 28 05:00 +05:30 1", "Mar 28 06:00 +05:30 4", "Mar 28 07:00 +05:30 2",
	})
}

func testMoney(s subject) {
	for _, cost := range []float64{0.1, 0.2, 3.75e-8, 3.75e-8} {
		s.add(usagestore.Event{APIKeyID: "small", CostTotalUSD: cost})
	}
	s.add(usagestore.Event{APIKeyID: "refunded", CostTotalUSD: 1e11}, usagestore.Event{APIKeyID: "refunded", CostTotalUSD: 1e-9})
	s.add(usagestore.Event{APIKeyID: "refunded", CostTotalUSD: -1e11})
	var costs []float64
	for _, g := range s.summarize(usagestore.Query{By: []usagestore.Dimension{usagestore.ByKey}}) {
		costs = append(costs, g.TotalCostUSD)
	}
	expect(s, "costs", costs, []float64{0.300000075, 1e-9})
}

func testWholeEvents(s subject) {
	full := usagestore.Event{
		CreatedAt: noon.Add(time.Microsecond), RequestID: "id", APIFormat: "openai", Endpoint: "/e", APIKeyID: "k", Provider: "p", Engine: "e",
		Model: "m", RequestedModel: "r", NodeID: "n", RouteURL: "u", StatusCode: 200, OK: true, DurationMS: 9,
		InputTokens: 1, OutputTokens: 2, TotalTokens: 3, ToolCalls: 4, CostInputUSD: 0.1, CostOutputUSD: 1e-9, CostTotalUSD: 1.0 / 3,
		ErrorType: "t", ErrorMessage: "line\nbreak", CachedTokens: new(int64(0)), CacheWriteTokens: new(int64(6)), ContentBytes: new(int64(7)),
		Documents: new(int64(8)), Pages: new(int64(9)), AudioSeconds: new(0.5), CostCacheReadUSD: new(0.25), CostCacheWriteUSD: new(0.0),
		Pricing: "custom", EndUser: "é",
	}
	bare := usagestore.Event{CreatedAt: noon, RequestID: "bare"}
	s.add(full, bare)
	expect(s, "events", s.events(usagestore.Filter{}), []usagestore.Event{bare, full})
}

func testPages(s subject) {
	offsets := []time.Duration{time.Second, 250 * time.Millisecond, 0, time.Hour, 0, 0, -time.Microsecond, 0, 250 * time.Millisecond}
	for i, offset := range offsets {
		s.add(usagestore.Event{CreatedAt: noon.Add(offset), TotalTokens: int64(i)})
	}
	want := []int64{6, 2, 4, 5, 7, 1, 8, 0, 3}
	for _, newestFirst := range []bool{false, true} {
		expect(s, "all events", tokensOf(s.events(usagestore.Filter{NewestFirst: newestFirst})), want)
		for size := 1; size <= 4; size++ {
			var got []usagestore.Event
			for filter := (usagestore.Filter{NewestFirst: newestFirst, Limit: size}); len(got) <= len(want); {
				page := s.events(filter)
				if len(page) == 0 {
					break
				}
				got, filter = append(got, page...), filter.NextPage(page)
			}
			expect(s, fmt.Sprint("pages of ", size), tokensOf(got), want)
		}
		slices.Reverse(want)
	}
	for _, err := range s.reader().Events(s.Context(), usagestore.Filter{}) {
		s.check(err)
		s.add(usagestore.Event{}) // a listing holds up no write
		break
	}
}

func testWrongQueries(s subject) {
	for _, query := range []usagestore.Query{
		{By: []usagestore.Dimension{"colour"}}, {Step: "fortnight"}, {Depth: -1}, {Filter: usagestore.Filter{Outcome: "fine"}},
	} {
		if _, err := s.reader().Summarize(s.Context(), query); err == nil {
			s.Errorf("%+v is no error", query)
		}
	}
	var errs int
	for _, err := range s.reader().Events(s.Context(), usagestore.Filter{Offset: -1}) {
		if err != nil {
			errs++
		}
	}
	expect(s, "errors for a negative offset", errs, 1)
}
