package dbi_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
)

// This file is the oracle for sums: a scan of the table, added up with none of the product's code.

// scanned is a row, as far as sums go.
type scanned struct {
	id                                       int64
	at                                       time.Time
	key, model, requested, provider, endUser string
	ok                                       bool
	tokens, pages                            int64
	picoUSD                                  int64
}

func (db *database) scan() (all []scanned) {
	db.Helper()
	rows, err := db.outside.Query(`SELECT id, created_at, COALESCE(api_key_id, ''), COALESCE(model, ''), COALESCE(requested_model, ''),
		COALESCE(provider, ''), COALESCE(end_user, ''), ok, total_tokens, COALESCE(pages, 0), cost_total_usd FROM usage_events ORDER BY id`)
	require.NoError(db, err)
	defer rows.Close()
	for rows.Next() {
		var r scanned
		var at sql.NullString
		var cost float64
		require.NoError(db, rows.Scan(&r.id, &at, &r.key, &r.model, &r.requested, &r.provider, &r.endUser, &r.ok, &r.tokens, &r.pages, &cost))
		r.at, err = time.Parse(time.RFC3339, at.String)
		require.NoError(db, err)
		r.picoUSD = int64(math.Round(cost * 1e12))
		all = append(all, r)
	}
	require.NoError(db, rows.Err())
	return all
}

func selected(rows []scanned, f usagestore.Filter) (kept []scanned) {
	for _, r := range rows {
		if r.at.Before(f.Since) || !f.Until.IsZero() && !r.at.Before(f.Until) ||
			f.APIKeyID != "" && r.key != f.APIKeyID || f.Under != "" && !strings.HasPrefix(r.key+"/", f.Under+"/") ||
			f.Model != "" && r.model != f.Model || f.RequestedModel != "" && r.requested != f.RequestedModel ||
			f.EitherModel != "" && r.model != f.EitherModel && r.requested != f.EitherModel ||
			f.Provider != "" && r.provider != f.Provider || f.EndUser != "" && r.endUser != f.EndUser ||
			f.Outcome == usagestore.Failed && r.ok || f.Outcome == usagestore.Succeeded && !r.ok {
			continue
		}
		kept = append(kept, r)
	}
	return kept
}

// periodName names a period by what the clocks show in it.
func periodName(at time.Time, q usagestore.Query) string {
	at = at.In(cmp.Or(q.Zone, time.UTC))
	if q.Step == usagestore.Week {
		return fmt.Sprint(at.ISOWeek())
	}
	return at.Format(map[usagestore.Step]string{usagestore.Hour: "2006-01-02T15 -0700", usagestore.Day: time.DateOnly, usagestore.Month: "2006-01"}[q.Step])
}

// sums are requests, failures, tokens, pages and 10^-12 dollars, by group.
type sums map[[6]string][5]int64

func sumsOfScan(rows []scanned, q usagestore.Query) sums {
	all := sums{}
	for _, r := range selected(rows, q.Filter) {
		if segments := strings.Split(r.key, "/"); q.Depth > 0 && len(segments) > q.Depth {
			r.key = strings.Join(segments[:q.Depth], "/")
		}
		name := [6]string{periodName(r.at, q), r.key, r.model, r.requested, r.provider, r.endUser}
		for i, d := range allDimensions {
			if !slices.Contains(q.By, d) {
				name[i+1] = ""
			}
		}
		s := all[name]
		if !r.ok {
			s[1]++
		}
		all[name] = [5]int64{s[0] + 1, s[1], s[2] + r.tokens, s[3] + r.pages, s[4] + r.picoUSD}
	}
	return all
}

func sumsOfGroups(groups []usagestore.Group, q usagestore.Query) sums {
	all := sums{}
	for _, g := range groups {
		name := [6]string{periodName(g.Start, q), g.APIKeyID, g.Model, g.RequestedModel, g.Provider, g.EndUser}
		all[name] = [5]int64{g.Requests, g.Failed, g.TotalTokens, g.Pages, int64(math.Round(g.TotalCostUSD * 1e12))}
	}
	return all
}

var allDimensions = []usagestore.Dimension{usagestore.ByKey, usagestore.ByModel, usagestore.ByRequestedModel, usagestore.ByProvider, usagestore.ByEndUser}

// requireLikeScan checks all three reads. pruned are the rows that have left the table.
func (db *database) requireLikeScan(reader usagestore.Reader, rows, pruned []scanned, q usagestore.Query) {
	db.Helper()
	about := fmt.Sprintf("%+v in %v", q, q.Zone)
	all := slices.Concat(rows, pruned)
	groups, err := reader.Summarize(db.Context(), q)
	require.NoError(db, err, about)
	require.Equal(db, sumsOfScan(all, q), sumsOfGroups(groups, q), about)
	require.Len(db, groups, len(sumsOfGroups(groups, q)), about)

	report, err := reader.Report(db.Context(), q.Filter)
	require.NoError(db, err, about)
	byKey := map[string]int64{}
	for name, s := range sumsOfScan(all, usagestore.Query{Filter: q.Filter, By: allDimensions[:1]}) {
		byKey[name[1]] = s[2]
	}
	for _, key := range report.ByKey {
		require.Equal(db, byKey[key.APIKeyID], key.TotalTokens, about)
	}
	require.Len(db, report.ByKey, len(byKey), about)
	require.Len(db, selected(all, q.Filter), int(report.Totals.Requests), about)

	live := selected(rows, q.Filter)
	require.Len(db, report.Recent, min(len(live), cmp.Or(q.Limit, 20)), about)
	for i, e := range report.Recent {
		require.Equal(db, live[len(live)-1-i].id, e.ID, about)
	}

	slices.SortStableFunc(live, func(a, b scanned) int { return a.at.Compare(b.at) })
	if q.NewestFirst {
		slices.Reverse(live)
	}
	listed := 0
	for e, err := range reader.Events(db.Context(), q.Filter) {
		require.NoError(db, err, about)
		if want := live[listed]; !e.CreatedAt.Equal(want.at) || e.TotalTokens != want.tokens {
			db.Fatalf("event %d is %+v, and not %+v, for %s", listed, e, want, about)
		}
		listed++
	}
	require.Equal(db, min(len(live), cmp.Or(q.Limit, len(live))), listed, about)
}

// sample makes up events and queries.
type sample struct{ *rand.Rand }

func oneOf[T any](s sample, choices ...T) T { return choices[s.IntN(len(choices))] }

// firstDay is followed by the end of a month, and by changes of the clocks in Europe and Australia.
var firstDay = time.Date(2026, 3, 27, 0, 0, 0, 0, time.UTC)

// time is often at or beside the edge of a bucket.
func (s sample) time() time.Time {
	at := firstDay.Add(time.Duration(s.Int64N(int64(12 * 24 * time.Hour)))).Truncate(time.Microsecond)
	if s.IntN(40) == 0 {
		at = at.AddDate(0, s.IntN(40)-36, 0)
	}
	at = at.Truncate(oneOf(s, time.Microsecond, time.Second, 15*time.Minute, time.Hour, 24*time.Hour))
	return at.Add(oneOf(s, 0, 0, 0, -time.Microsecond, time.Microsecond, 250*time.Millisecond))
}

func (s sample) key() string {
	return oneOf(s, "", "a", "a/", "a/b", "a/b/c", "a/b/c/d", "a/b/c/d/e", "a/b/x", "a/c", "a-b", "a0", "ab/c", `o'b\%/é`, "/")
}

func (s sample) model() string { return oneOf(s, "", "m", "m-1", "n") }

func (s sample) event() usagestore.Event {
	return usagestore.Event{
		CreatedAt: s.time(), RequestID: fmt.Sprint("r", s.Uint64()), APIKeyID: s.key(), Model: s.model(), RequestedModel: oneOf(s, "", "m"),
		Provider: oneOf(s, "", "p"), EndUser: oneOf(s, "", "u"), OK: s.IntN(4) > 0,
		TotalTokens: s.Int64N(1e9), Pages: oneOf(s, nil, new(s.Int64N(9))), CostTotalUSD: float64(s.Int64N(1e11)-1e10) / 1e12,
	}
}

func (s sample) query() (q usagestore.Query) {
	for _, set := range []func(){
		func() { q.Since = s.time() }, func() { q.Until = s.time() }, func() { q.Under = s.key() }, func() { q.Depth = s.IntN(6) },
		func() { q.By = append(q.By, usagestore.ByKey) }, func() { q.By = append(q.By, oneOf(s, allDimensions[:4]...)) },
		func() { q.Step = oneOf(s, usagestore.Hour, usagestore.Day, usagestore.Week, usagestore.Month) },
		func() { q.NewestFirst = true }, func() { q.Limit = s.IntN(50) },
	} {
		if s.IntN(2) == 0 {
			set()
		}
	}
	if q.Limit == 0 && s.IntN(8) > 0 {
		q.Limit = 100 // to list them all is slow
	}
	oneOf(s,
		func() {}, func() {}, func() {}, func() { q.APIKeyID = s.key() }, func() { q.Model = s.model() }, func() { q.RequestedModel = s.model() },
		func() { q.EitherModel = s.model() }, func() { q.Provider = "p" }, func() { q.Outcome = oneOf(s, usagestore.Failed, usagestore.Succeeded) },
	)()
	q.Zone, _ = time.LoadLocation(oneOf(s, "UTC", "Europe/Berlin", "Asia/Kolkata", "Asia/Kathmandu", "Australia/Lord_Howe", "America/St_Johns", "Pacific/Chatham"))
	return q
}
