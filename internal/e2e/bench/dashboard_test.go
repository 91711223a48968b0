package bench_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
)

// BenchmarkDashboard has a month of usage from 10,000 keys, each with a token and a budget.
func BenchmarkDashboard(b *testing.B) {
	onBothBackends(b, func(b *testing.B, plain plainStore, _ func(float64, float64) float64) {
		rows, tokens := *millions*1_000_000, memory.New().Admin()
		proxy := newLimitedFleet(b, plain, rows)[0]
		for i := range limitedUsers {
			_, _, err := tokens.Issue(context.Background(), tokenstore.Grant{Models: []string{"gpt-4o"}, KeyID: user(i), Expires: tokenstore.Never})
			check(err)
		}
		pages := must(dashboard.New(dashboard.Config{
			Access: func(*http.Request) dashboard.Access { return dashboard.Access{Admin: true} },
			Usage:  proxy.store, Tokens: tokens, Limits: proxy.Limiter,
		}))

		row(fmt.Sprintf("**Dashboard, %s, %d million rows, 10,000 keys**", plain.name, rows/1e6), "", "", "", "", true)
		for _, c := range []struct {
			name, query string
			status      int
		}{
			{"Usage of 10 teams in 30 days", "key=acme", 200},
			{"The same in Asia/Kolkata", "key=acme&zone=Asia/Kolkata", 200},
			{"The same by model, for 12 months", "by=model&range=12m", 200},
			{"Usage of a team of 1,000", "key=acme/team-3", 200},
			{"The same by hour, for 7 days", "key=acme/team-3&range=7d&step=hour", 200},
			{"Usage of one key", "key=" + user(3), 200},
			{"Requests", "page=requests", 200},
			{"Requests of one key", "page=requests&key=" + user(3), 200},
			{"Requests for a model that has none", "page=requests&model=none", 200},
			{"Requests of an end user who has none", "page=requests&user=nobody", 200},
			{"A request id", "page=requests&id=req_1", 200},
			{"10,000 tokens", "page=tokens", 200},
			{"1,000 budgets of a team", "page=budgets&key=acme/team-3", 200},
			{"10,000 budgets", "page=budgets", 200},
			{"An absurd range", "from=1980-01-01&to=8999-12-31", 400},
		} {
			const target = 300 * time.Millisecond
			t := interleave(5, func() seconds {
				return timed(func() {
					w := httptest.NewRecorder()
					if pages.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/?"+c.query, nil)); w.Code != c.status {
						b.Fatalf("%s: status %d", c.name, w.Code)
					}
				})
			})[0]
			row(c.name, duration(t), "", "", "< 300 ms", t < target.Seconds())
		}
	})
}
