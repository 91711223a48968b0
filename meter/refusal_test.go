package meter_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/limit"
)

// headersWith returns the headers whose names contain one of the words.
func headersWith(w *httptest.ResponseRecorder, words ...string) map[string]string {
	found := map[string]string{}
	for name, values := range w.Header() {
		for _, word := range words {
			if name = strings.ToLower(name); strings.Contains(name, word) {
				found[name] = strings.Join(values, ", ")
			}
		}
	}
	return found
}

func TestRefusalsHaveTheTypesOfTheirAPI(t *testing.T) {
	for path, want := range map[string]struct{ spent, tooMany string }{
		chat:                                     {`"type":"insufficient_quota".*"code":"insufficient_quota"`, `"code":"rate_limit_exceeded"`},
		"/openai/deployments/A/chat/completions": {`"code":"insufficient_quota"`, `"code":"rate_limit_exceeded"`},
		messages:                                 {`^{"type":"error","error":{"type":"billing_error"`, `^{"type":"error","error":{"type":"rate_limit_error"`},
		generate:                                 {`"code":402.*"status":"RESOURCE_EXHAUSTED"`, `"code":429.*"status":"RESOURCE_EXHAUSTED"`},
		converse:                                 {`"__type":"ServiceQuotaExceededException"`, `"__type":"ThrottlingException"`},
		"/api/chat":                              {`^{"error":"[^"]*budget`, `^{"error":"[^"]*requests`},
	} {
		withLimits(t, []limit.Limit{budget(alice, 0), perMinute("bob", 1, limit.Requests)}, func(t *testing.T, l limited) {
			own := func(status int, message string) *httptest.ResponseRecorder {
				w := httptest.NewRecorder()
				authorizer.Refuse(w, post(path, ""), status, message)
				return w
			}
			for _, w := range []*httptest.ResponseRecorder{l.serve(post(path, plainRequest), nil), own(402, "no budget")} {
				assert.Equal(t, 402, w.Code)
				assert.Regexp(t, want.spent, w.Body.String())
				assert.Equal(t, map[string]string{"x-should-retry": "false"}, headersWith(w, "retry"))
			}

			l.grant("bob's", "bob")
			l.send("bob's", nickelRequest)
			for _, w := range []*httptest.ResponseRecorder{l.serve(as("bob's", post(path, plainRequest)), nil), own(429, "too many requests")} {
				assert.Equal(t, 429, w.Code)
				assert.Regexp(t, want.tooMany, w.Body.String())
			}
		})
	}
}

func TestClientsAreToldToRetryOnlyWithinAMinute(t *testing.T) {
	hourly := limit.Limit{KeyID: alice, Unit: limit.Tokens, Max: 60, Per: limit.Hour}
	withLimits(t, []limit.Limit{hourly}, func(t *testing.T, l limited) {
		assert.Equal(t, []int{200}, l.statuses("T", 1))
		time.Sleep(58 * time.Minute)
		w := l.send("T", nickelRequest)
		assert.Equal(t, 429, w.Code)
		assert.Regexp(t, `"type":"tokens".*resets at 2000-01-01T01:00:00Z`, w.Body.String())
		assert.Equal(t, map[string]string{
			"x-should-retry": "false", "x-ratelimit-limit-tokens": "60", "x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "2m0s",
		}, headersWith(w, "retry", "ratelimit"))
		assert.NotContains(t, l.serve(post(converse, `{}`), nil).Body.String(), "Throttling")

		time.Sleep(90*time.Second + 500*time.Millisecond)
		assert.Equal(t, map[string]string{"retry-after": "30", "retry-after-ms": "29500"}, headersWith(l.send("T", nickelRequest), "retry"))
		assert.Contains(t, l.serve(post(generate, `{}`), nil).Body.String(), `"retryDelay":"30s"`)
	})
}

func TestARefusalTellsNothingOfALimitFurtherUp(t *testing.T) {
	for want, above := range map[int]limit.Limit{402: budget("acme", 0.037), 429: perMinute("acme", 37, limit.Tokens)} {
		withLimits(t, []limit.Limit{above}, func(t *testing.T, l limited) {
			assert.Empty(t, headersWith(l.send("T", nickelRequest), "ratelimit"))
			w := l.send("T", nickelRequest)
			assert.Equal(t, want, w.Code)
			assert.Contains(t, w.Body.String(), "resets at")
			assert.NotRegexp(t, "acme|37", w.Body.String())
			assert.Empty(t, headersWith(w, "ratelimit"))
		})
	}
}

func TestAnAnswerTellsOfTheKeysOwnTightestLimits(t *testing.T) {
	limits := []limit.Limit{
		perMinute("acme", 7, limit.Requests), perMinute(alice, 100, limit.Requests), {KeyID: alice, Unit: limit.Requests, Max: 10, Per: limit.Day},
		{KeyID: alice, Unit: limit.Tokens, Max: 1e6, Per: limit.Ever}, budget(alice, 100),
	}
	upstream := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Ratelimit-Remaining-Requests", "9999")
		w.Header().Set("X-Ratelimit-Reset-Tokens", "6ms")
		w.Header()["anthropic-ratelimit-input-tokens-limit"] = []string{"2000000"}
		nickel(w, r)
	}
	for path, want := range map[string]map[string]string{
		chat: {
			"x-ratelimit-limit-requests": "10", "x-ratelimit-remaining-requests": "9", "x-ratelimit-reset-requests": "24h0m0s",
			"x-ratelimit-limit-tokens": "1000000",
		},
		messages: {
			"anthropic-ratelimit-requests-limit": "10", "anthropic-ratelimit-requests-remaining": "9",
			"anthropic-ratelimit-requests-reset": "2000-01-02T00:00:00Z", "anthropic-ratelimit-tokens-limit": "1000000",
		},
		converse: {},
	} {
		withLimits(t, limits, func(t *testing.T, l limited) {
			got := headersWith(l.serve(post(path, nickelRequest), upstream), "ratelimit")
			for _, name := range []string{"x-ratelimit-remaining-tokens", "anthropic-ratelimit-tokens-remaining"} {
				if left, ok := got[name]; ok {
					assert.Regexp(t, `^(1000000|999\d\d\d)$`, left)
					delete(got, name)
				}
			}
			assert.Equal(t, want, got)

			l.grant("other", "unlimited")
			assert.Len(t, headersWith(l.serve(as("other", post(path, nickelRequest)), upstream), "ratelimit"), 3)
		})
	}
}
