package meter_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/usagestore"
)

// These tests run in a synctest bubble, whose clock begins at midnight UTC on 1 January 2000.

const (
	alice = "acme/search/alice"

	// At the price of A, this request and its answer both come to five cents.
	nickelRequest = `{"model":"A","max_tokens":50}`
	nickelAnswer  = `{"usage":{"prompt_tokens":10,"completion_tokens":50}}`
)

var nickel = answering(jsonType, nickelAnswer)

func slowly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(100 * time.Millisecond)
		next(w, r)
	}
}

// limited is a chain with a limiter, in which the token T is alice's and grants every model.
type limited struct {
	chain
	*limit.Limiter
	t *testing.T
}

func newLimited(t *testing.T, ledger limit.Ledger, config meter.Config, limits ...limit.Limit) limited {
	t.Helper()
	limiter, err := limit.New(limit.Config{Ledger: ledger, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, limiter.Close(context.Background())) })
	config.Limits = limiter
	if config.Price == nil {
		config.Price = pricing(map[string]meter.Price{"p/A": {Output: 1000}, "p/B": {Output: 1000}, "p/free": {}})
	}
	l := limited{newChain(t, config), limiter, t}
	l.grant("T", alice)
	for _, each := range limits {
		require.NoError(t, limiter.Set(t.Context(), each))
	}
	return l
}

func withLimits(t *testing.T, limits []limit.Limit, test func(*testing.T, limited)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newLimited(t, limit.NewMemoryLedger(), meter.Config{}, limits...)) })
}

func budget(keyID string, dollars float64) limit.Limit {
	return limit.Limit{KeyID: keyID, Unit: limit.USD, Max: dollars, Per: limit.Month}
}

func perMinute(keyID string, most float64, unit limit.Unit) limit.Limit {
	return limit.Limit{KeyID: keyID, Unit: unit, Max: most, Per: limit.Minute}
}

func (l limited) grant(token, keyID string) {
	l.tokens.Add(token, tokenstore.Row{Model: "A", Models: tokenstore.NewModels("*"), Provider: "p", KeyID: keyID, Expires: tokenstore.Never})
}

func as(token string, r *http.Request) *http.Request {
	r.Header.Set("X-Api-Key", token)
	return r
}

func (l limited) send(token, body string) *httptest.ResponseRecorder {
	return l.serve(as(token, post(chat, body)), nickel)
}

// statuses sends n requests for five cents each, one after another.
func (l limited) statuses(token string, n int) (codes []int) {
	for range n {
		codes = append(codes, l.send(token, nickelRequest).Code)
	}
	return codes
}

// used returns what has been used of each limit, once the limiter has told its ledger.
func (l limited) used() map[string]float64 {
	time.Sleep(5 * time.Second)
	all, err := l.List(l.t.Context(), "")
	require.NoError(l.t, err)
	used := map[string]float64{}
	for _, s := range all {
		used[fmt.Sprint(s.KeyID, " ", s.Unit)] = s.Used
	}
	return used
}

// atOnce sends n requests at once, each to one of the proxies, and counts their statuses.
func atOnce(n int, body string, proxies ...limited) map[int]int {
	var clients sync.WaitGroup
	codes := make([]int, n)
	for i := range codes {
		clients.Go(func() { codes[i] = proxies[i%len(proxies)].serve(post(chat, body), slowly(nickel)).Code })
	}
	clients.Wait()
	counts := map[int]int{}
	for _, code := range codes {
		counts[code]++
	}
	return counts
}

func TestTwoHundredRequestsAtOnceSpendOneDollar(t *testing.T) {
	for _, proxies := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			ledger := limit.NewMemoryLedger()
			var fleet []limited
			for range proxies {
				fleet = append(fleet, newLimited(t, ledger, meter.Config{}, budget("acme", 1)))
			}
			codes := atOnce(200, nickelRequest, fleet...)
			assert.Equal(t, 200, codes[200]+codes[402]+codes[429])

			var spent float64
			for _, proxy := range fleet {
				for _, e := range proxy.events {
					spent += e.CostTotalUSD
				}
			}
			assert.InDelta(t, 1.025, spent, 0.0251, "a dollar, and one request at most")
			time.Sleep(5 * time.Second)
			assert.Equal(t, []int{402}, fleet[0].statuses("T", 1))
		})
	}
}

func TestTheFirstRequestsOfAKeyCannotPassATinyBudgetTogether(t *testing.T) {
	withLimits(t, []limit.Limit{budget(alice, 0.001)}, func(t *testing.T, l limited) {
		assert.Equal(t, 1, atOnce(8, nickelRequest, l)[200])
	})
}

func TestARequestWithAHugeCapOrNoneNeitherIsLockedOutNorLocksOut(t *testing.T) {
	for _, body := range []string{plainRequest, `{"model":"A","max_tokens":64000}`} {
		withLimits(t, []limit.Limit{budget("acme", 1)}, func(t *testing.T, l limited) {
			w := l.serve(post(chat, body), func(w http.ResponseWriter, r *http.Request) {
				assert.Equal(t, []int{200, 200, 200}, l.statuses("T", 3))
				assert.Equal(t, 429, l.send("T", body).Code, "a second one could pass the budget again")
				nickel(w, r)
			})
			assert.Equal(t, 200, w.Code)
			assert.Equal(t, 200, l.send("T", body).Code)
		})
	}
}

func TestTheLargerCapIsHeldUnderATokenLimit(t *testing.T) {
	withLimits(t, []limit.Limit{perMinute(alice, 1000, limit.Tokens)}, func(t *testing.T, l limited) {
		const body = `{"model":"A","max_tokens":1,"max_completion_tokens":1200}`
		l.serve(post(chat, body), func(http.ResponseWriter, *http.Request) { assert.Equal(t, 429, l.send("T", body).Code) })
		assert.Equal(t, 1, l.count())
	})
}

func TestCachedTokensCountAsTokens(t *testing.T) {
	withLimits(t, []limit.Limit{perMinute(alice, 10_000, limit.Tokens)}, func(t *testing.T, l limited) {
		l.serve(post(messages, nickelRequest), answering(jsonType, `{"usage":{"input_tokens":1990,"cache_read_input_tokens":8000,"output_tokens":10}}`))
		assert.InDelta(t, 10_000, l.used()[alice+" tokens"], 0)
		assert.Equal(t, []int{429}, l.statuses("T", 1))
	})
}

func TestTheNextPeriodBeginsAtLocalMidnight(t *testing.T) {
	tokyo := budget("acme", 0.05)
	tokyo.Zone = "Asia/Tokyo"
	synctest.Test(t, func(t *testing.T) {
		february := time.Date(2000, 1, 31, 15, 0, 0, 0, time.UTC)
		time.Sleep(time.Until(february) - time.Minute)
		l := newLimited(t, limit.NewMemoryLedger(), meter.Config{}, tokyo)
		assert.Equal(t, []int{200, 402}, l.statuses("T", 2))
		time.Sleep(time.Until(february) - time.Second)
		assert.Contains(t, l.send("T", nickelRequest).Body.String(), "resets at 2000-01-31T15:00:00Z")
		time.Sleep(time.Second)
		assert.Equal(t, []int{200, 402}, l.statuses("T", 2))
	})
}

func TestARequestIsChargedOnceToEachOfItsLimitsOrToNone(t *testing.T) {
	limits := []limit.Limit{
		perMinute("acme", 3, limit.Requests), budget("acme/search", 1), budget(alice, 0.1), budget("acme/search/bob", 1), budget("acme2", 1),
	}
	withLimits(t, limits, func(t *testing.T, l limited) {
		assert.Equal(t, []int{200, 200, 402, 402}, l.statuses("T", 4))
		assert.InDeltaMapValues(t,
			map[string]float64{"acme requests": 2, "acme/search usd": 0.1, alice + " usd": 0.1, "acme/search/bob usd": 0, "acme2 usd": 0}, l.used(), 1e-9)
		l.grant("bob's", "acme/search/bob")
		assert.Equal(t, []int{200, 429}, l.statuses("bob's", 2))
	})
}

func TestAChangedLimitBindsAnotherProxyWithinTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger := limit.NewMemoryLedger()
		one, other := newLimited(t, ledger, meter.Config{}), newLimited(t, ledger, meter.Config{})
		assert.Equal(t, []int{200}, other.statuses("T", 1))
		for _, c := range []struct {
			dollars float64
			want    int
		}{{0, 402}, {102, 200}, {0.01, 402}} {
			require.NoError(t, one.Set(t.Context(), budget(alice, c.dollars)))
			time.Sleep(2 * time.Second)
			assert.Equal(t, []int{c.want}, other.statuses("T", 1), "$%v", c.dollars)
		}
		require.NoError(t, one.Delete(t.Context(), budget(alice, 0)))
		time.Sleep(2 * time.Second)
		assert.Equal(t, []int{200}, other.statuses("T", 1))
	})
}

func TestAModelWithoutAPriceIsRefusedOnlyUnderABudget(t *testing.T) {
	withLimits(t, []limit.Limit{budget(alice, 1), perMinute("acme", 10, limit.Requests)}, func(t *testing.T, l limited) {
		w := l.send("T", `{"model":"new"}`)
		assert.Equal(t, 403, w.Code)
		assert.Contains(t, w.Body.String(), "has no price")
		l.grant("bob's", "acme/bob")
		assert.Equal(t, 200, l.send("bob's", `{"model":"new"}`).Code)
	})
}

func TestWhatCostsNothingPassesASpentBudget(t *testing.T) {
	withLimits(t, []limit.Limit{budget(alice, 0.01)}, func(t *testing.T, l limited) {
		assert.Equal(t, []int{200, 402}, l.statuses("T", 2))
		assert.Equal(t, 200, l.send("T", `{"model":"free"}`).Code)

		require.NoError(t, l.Set(t.Context(), perMinute(alice, 0, limit.Requests)))
		list := post("/v1/models", "")
		list.Method = http.MethodGet
		for _, r := range []*http.Request{list, post("/v1/messages/count_tokens", plainRequest), post("/api/show", plainRequest), post("/v1/moderations", `{}`)} {
			assert.Equal(t, 200, l.serve(r, answering(jsonType, `{}`)).Code, r.URL)
		}
	})
}

func TestAModerationWithAPriceIsLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimited(t, limit.NewMemoryLedger(), meter.Config{Price: always(meter.Price{Input: 1000})}, budget(alice, 0.01))
		for _, want := range []int{200, 402} {
			assert.Equal(t, want, l.serve(post("/v1/moderations", plainRequest), nickel).Code)
		}
		assert.InDelta(t, 0.01, l.only(t).CostTotalUSD, 1e-9)
	})
}

func TestALimitOnAModelCannotBeDodgedByNamingNone(t *testing.T) {
	onB := perMinute("", 0, limit.Requests)
	onB.Model = "B"
	withLimits(t, []limit.Limit{onB}, func(t *testing.T, l limited) {
		w := httptest.NewRecorder()
		l.meter.Middleware(answering(jsonType, `{"model":"B"}`)).ServeHTTP(w, post(chat, `{}`))
		assert.Equal(t, 403, w.Code)
		assert.Contains(t, w.Body.String(), "must name its model")
	})
}

func TestALimitOnAModelCannotBeDodged(t *testing.T) {
	onB := budget(alice, 0.05)
	onB.Model = "B"
	withLimits(t, []limit.Limit{onB}, func(t *testing.T, l limited) {
		l.serve(post("/v1beta/openai/chat/completions", `{"model":"models/B"}`), nickel)
		assert.Equal(t, "B", l.only(t).RequestedModel)

		l.grant("rotated", alice)
		assert.Equal(t, 402, l.send("rotated", `{"model":"B"}`).Code)
		assert.Equal(t, 402, l.serve(post("/api/chat", `{"model":"B:latest"}`), nil).Code)
		assert.Equal(t, 403, l.send("T", `{"model":"A","fallbacks":["B"]}`).Code)
		assert.Equal(t, 403, l.send("T", `{"model":"A","tools":[{"model":"B"}]}`).Code)
		assert.Equal(t, 403, l.send("T", `{"model":"A","fallbacks":"default"}`).Code)
		assert.Equal(t, 403, l.send("T", `{"model":"@preset/mine"}`).Code)
		assert.Equal(t, 200, l.send("T", nickelRequest).Code)
	})
}

func TestTheEventIsThatOfTheKeyAndTheModelThatWereLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimited(t, limit.NewMemoryLedger(), meter.Config{
			Attribute: func(_ *http.Request, a *meter.Attribution) { a.KeyID += "/laptop" },
			Amend: func(_ *http.Request, e *usagestore.Event) {
				e.APIKeyID, e.RequestedModel, e.CostTotalUSD = "someone else", "B", 0.25
			},
		}, budget(alice+"/laptop", 1))
		l.send("T", nickelRequest)
		assert.Equal(t, []string{alice + "/laptop", "A"}, []string{l.only(t).APIKeyID, l.only(t).RequestedModel})
		assert.InDelta(t, 0.25, l.used()[alice+"/laptop usd"], 1e-9)
	})
}
