package usagetest

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// Run checks that a store keeps the contract of [usagestore.UsageStore], and that of
// [usagestore.Reader] if it is one. It calls newStore for each subtest, one after another, and
// closes the empty store that it gets.
func Run(t *testing.T, newStore func(*testing.T) usagestore.UsageStore) {
	t.Helper()
	var isReader bool
	run := func(tests []test) {
		for _, test := range tests {
			t.Run(test.name, func(t *testing.T) {
				s := subject{t, newStore(t)}
				defer func() { s.check(s.store.Close(context.Background())) }()
				_, isReader = s.store.(usagestore.Reader)
				test.run(s)
			})
		}
	}
	run(storeTests)
	if isReader {
		run(readerTests)
	}
}

type test struct {
	name string
	run  func(subject)
}

var storeTests = []test{
	{"an empty store has an empty report", testEmpty},
	{"a report adds every measure up", testTotals},
	{"a bare event gets its defaults", testDefaults},
	{"a cancelled caller loses no event", testCancelled},
	{"filters select by key, model and number", testFilters},
	{"time ranges compare instants", testTimeRanges},
	{"groups are ranked by cost, requests and name", testRanking},
	{"odd text and numbers lose no event", testOddValues},
	{"concurrent events are all kept", testConcurrent},
	{"Close can be repeated", testClose},
}

// subject is a store under test.
type subject struct {
	*testing.T
	store usagestore.UsageStore
}

func (s subject) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s subject) add(events ...usagestore.Event) (last usagestore.Result) {
	s.Helper()
	for _, e := range events {
		result, err := s.store.Store(s.Context(), e)
		s.check(err)
		last = result
	}
	return last
}

func (s subject) report(filter usagestore.Filter) usagestore.Report {
	s.Helper()
	report, err := s.store.Report(s.Context(), filter)
	s.check(err)
	return report
}

func expect[T any](s subject, what string, got, want T) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

var noon = time.Date(2026, 10, 1, 12, 0, 0, 0, time.UTC)

func testEmpty(s subject) {
	s.check(s.store.Prepare(s.Context()))
	report := s.report(usagestore.Filter{})
	expect(s, "totals", report.Totals, usagestore.Totals{})
	expect(s, "keys", report.ByKey, []usagestore.KeyUsage{})
	expect(s, "models", report.ByModel, []usagestore.ModelUsage{})
	expect(s, "recent events", report.Recent, []usagestore.RecentEvent{})
}

func testTotals(s subject) {
	e := usagestore.Event{
		CreatedAt: noon, APIFormat: "openai", Endpoint: "/e", APIKeyID: "k", Model: "m", RequestedModel: "r", NodeID: "n",
		StatusCode: 200, OK: true, InputTokens: 1, OutputTokens: 2, TotalTokens: 3, ToolCalls: 4, CostTotalUSD: 0.25,
		CachedTokens: new(int64(5)), CacheWriteTokens: new(int64(6)), Documents: new(int64(7)), Pages: new(int64(8)), AudioSeconds: new(0.5),
	}
	s.add(usagestore.Event{APIKeyID: "k", Model: "m"}, e, e)
	*e.Pages = 99 // the store must have made a copy

	report := s.report(usagestore.Filter{})
	expect(s, "totals", report.Totals, usagestore.Totals{
		Requests: 3, InputTokens: 2, OutputTokens: 4, TotalTokens: 6, ToolCalls: 8, CachedTokens: 10, CacheWriteTokens: 12,
		Documents: 14, Pages: 16, AudioSeconds: 1, TotalCostUSD: 0.5,
	})
	usage := usagestore.Usage{Requests: 3, TotalTokens: 6, Documents: 14, Pages: 16, AudioSeconds: 1, TotalCostUSD: 0.5}
	expect(s, "keys", report.ByKey, []usagestore.KeyUsage{{APIKeyID: "k", Usage: usage}})
	expect(s, "models", report.ByModel, []usagestore.ModelUsage{{Model: "m", Usage: usage}})
	expect(s, "the newest event", report.Recent[0], usagestore.RecentEvent{
		ID: report.Recent[0].ID, CreatedAt: noon, APIFormat: "openai", Endpoint: "/e", APIKeyID: "k", Model: "m", RequestedModel: "r", NodeID: "n",
		StatusCode: 200, OK: true, InputTokens: 1, OutputTokens: 2, TotalTokens: 3, ToolCalls: 4, CachedTokens: 5, CacheWriteTokens: 6, CostTotalUSD: 0.25,
	})
}

func testDefaults(s subject) {
	before := time.Now().Truncate(time.Microsecond)
	first, second := s.add(usagestore.Event{Model: "m"}), s.add(usagestore.Event{Model: "m"})
	if first.RequestID == "" || first.RequestID == second.RequestID {
		s.Errorf("the request ids %q and %q are not unique", first.RequestID, second.RequestID)
	}
	expect(s, "a request id of the caller's", s.add(usagestore.Event{RequestID: "own", Model: "m"}).RequestID, "own")

	report := s.report(usagestore.Filter{Since: before})
	expect(s, "events dated now", report.Totals.Requests, 3)
	expect(s, "the requested model", report.Recent[0].RequestedModel, "m")
}

func testCancelled(s subject) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	_, err := s.store.Store(ctx, usagestore.Event{})
	s.check(err)
	expect(s, "events", s.report(usagestore.Filter{}).Totals.Requests, 1)
}

func testFilters(s subject) {
	for i := range 30 {
		s.add(usagestore.Event{APIKeyID: fmt.Sprint("k", i%3), Model: fmt.Sprint("m", i%2), TotalTokens: int64(i)})
	}
	for filter, want := range map[usagestore.Filter][2]int{
		{}:                            {30, 20},
		{Limit: 1}:                    {30, 1},
		{Limit: math.MaxInt}:          {30, 30},
		{APIKeyID: "k2"}:              {10, 10},
		{Model: "m1"}:                 {15, 15},
		{APIKeyID: "k2", Model: "m1"}: {5, 5},
		{APIKeyID: "k"}:               {0, 0},
		{Model: "M1"}:                 {0, 0},
	} {
		report := s.report(filter)
		expect(s, fmt.Sprintf("all and recent events for %+v", filter), [2]int{int(report.Totals.Requests), len(report.Recent)}, want)
		if len(report.Recent) > 0 {
			expect(s, "the tokens of the newest event", report.Recent[0].TotalTokens, 29)
		}
	}
	if _, err := s.store.Report(s.Context(), usagestore.Filter{Limit: -1}); err == nil {
		s.Error("a negative limit is no error")
	}
}

func testTimeRanges(s subject) {
	midnight := time.Date(2026, 10, 2, 0, 0, 0, 0, time.FixedZone("", 5*3600+1800))
	offsets := []time.Duration{-time.Second, -time.Microsecond, 0, time.Microsecond, 250 * time.Millisecond, time.Second}
	for _, offset := range offsets {
		s.add(usagestore.Event{CreatedAt: midnight.Add(offset)})
	}

	bounds := append([]time.Duration{-1, 1, 100 * time.Millisecond, 999_999_999}, offsets...)
	for _, since := range bounds {
		for _, until := range bounds {
			want := slices.DeleteFunc(slices.Clone(offsets), func(at time.Duration) bool { return at < since || at >= until })
			report := s.report(usagestore.Filter{Since: midnight.Add(since), Until: midnight.Add(until)})
			got := []time.Duration{}
			for _, e := range slices.Backward(report.Recent) {
				got = append(got, e.CreatedAt.Sub(midnight))
			}
			expect(s, fmt.Sprint("events from ", since, " to ", until), got, want)
			expect(s, "their number", report.Totals.Requests, int64(len(want)))
		}
	}
	expect(s, "events until a far future", s.report(usagestore.Filter{Since: midnight, Until: midnight.AddDate(20_000, 0, 0)}).Totals.Requests, 4)
}

func testRanking(s subject) {
	for _, key := range []string{"b", "twice", "a", "twice", "B"} {
		s.add(usagestore.Event{APIKeyID: key})
	}
	s.add(usagestore.Event{APIKeyID: "paying", CostTotalUSD: 0.01})
	var keys []string
	for _, group := range s.report(usagestore.Filter{}).ByKey {
		keys = append(keys, group.APIKeyID)
	}
	expect(s, "keys", keys, []string{"paying", "twice", "B", "a", "b"})
}

func testOddValues(s subject) {
	const odd = "a\x00'\"\\\xff"
	s.add(usagestore.Event{Model: odd, TotalTokens: math.MaxInt64, CostTotalUSD: math.NaN()}, usagestore.Event{Model: odd, TotalTokens: 5, CostTotalUSD: 1})
	expect(s, "totals", s.report(usagestore.Filter{Model: odd}).Totals, usagestore.Totals{Requests: 2, TotalTokens: 5, TotalCostUSD: 1})
}

func testConcurrent(s subject) {
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 25 {
				if _, err := s.store.Store(s.Context(), usagestore.Event{TotalTokens: 1}); err != nil {
					s.Error(err)
				}
			}
		})
	}
	callers.Wait()
	flushed, err := s.store.Flush(s.Context())
	s.check(err)
	expect(s, "lost events", flushed.Lost, 0)
	expect(s, "totals", s.report(usagestore.Filter{}).Totals, usagestore.Totals{Requests: 200, TotalTokens: 200})
}

func testClose(s subject) {
	s.add(usagestore.Event{})
	s.check(s.store.Close(s.Context()))
	s.check(s.store.Close(s.Context()))
}
