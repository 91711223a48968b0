package dashboard_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/tokenstore"
)

var (
	readingPages  = []string{"", "requests", "request", "budgets", "tokens"}
	changingPages = []string{"set-limit", "delete-limit", "issue-token", "edit-token", "rotate-token", "revoke-token"}
)

func TestNewNamesWhatIsWrong(t *testing.T) {
	access, usage := func(*http.Request) dashboard.Access { return admin }, newSite(t).usage
	for field, config := range map[string]dashboard.Config{
		"Config.Access":   {Usage: usage},
		"Config.Usage":    {Access: access},
		"Config.ProxyURL": {Access: access, Usage: usage, ProxyURL: "llm.example.com"},
	} {
		_, err := dashboard.New(config)
		assert.ErrorContains(t, err, field)
	}
}

func TestAccessIsAskedOnEveryRequest(t *testing.T) {
	s := newSite(t)
	s.open("")
	s.access = dashboard.Access{}
	for _, link := range []string{"", "?format=csv", "?page=tokens", "?asset=style.css", "?page=none"} {
		assert.Equal(t, http.StatusForbidden, s.get(link).status, link)
	}
	assert.Equal(t, http.StatusForbidden, s.post("?page=issue-token", "key", "a", "models", "m", "expires", "7").status)
	assert.Empty(t, s.listTokens())
}

func TestATeamSeesNothingOfOthers(t *testing.T) {
	s := newSite(t)
	others := []string{"acme", "acme/ads", "acme/search2", "other"}
	for _, keyID := range append(others, "") {
		e := event(keyID, "their-model", 98765)
		e.RequestID, e.EndUser, e.Provider = "req-"+keyID, "their-user", "their-provider"
		s.store(e)
		s.issue(keyID, "their-token")
		require.NoError(t, s.limits.Set(t.Context(), limit.Limit{KeyID: keyID, Model: "their-*", Unit: limit.Tokens, Max: 98765, Per: limit.Week, Zone: "Asia/Tokyo"}))
	}
	own := event("acme/search/alice", "own-model", 3)
	own.NodeID, own.RouteURL = "their-node", "https://their-upstream"
	s.store(own)
	s.issue("acme/search/alice", "own-token")
	require.NoError(t, s.limits.Set(t.Context(), limit.Limit{KeyID: "acme/search", Unit: limit.USD, Max: 4321, Per: limit.Month}))

	leak := regexp.MustCompile(`their-|\b98,?765\b|Tokyo|:00 JST|tokens a week`)
	require.Regexp(t, leak, s.open(march+"&by=model").html, "an admin sees it")

	s.access = dashboard.Access{Under: "acme/search"}
	var seen strings.Builder
	s.crawl(march, func(link string, p page) {
		assert.Equal(t, http.StatusOK, p.status, link)
		assert.Empty(t, leak.FindString(p.html), link)
		seen.WriteString(p.text())
	})
	for _, text := range []string{"own-model", "own-token", "$4,321.00 a month", "How the cost came about", "A limit that you share with others also applies. It resets"} {
		assert.True(t, strings.Contains(seen.String(), text), text) //nolint:testifylint // would print every page
	}

	for _, name := range readingPages {
		for _, format := range []string{"", "csv"} {
			base := march + "&page=" + name + "&format=" + format
			for _, keyID := range others {
				assert.Equal(t, http.StatusForbidden, s.get(base+"&key="+keyID).status, base)
			}
			for _, query := range []string{
				"key=", "key=/", "key=/&typed=1", "key=%00", "key=acme/search/../ads", "key=acme/search/", "key=acme/search&key=other",
				"key=acme/search/" + strings.Repeat("x", 1500), "id=req-other", "id=req-", "at=2026-03-10T12:00:00Z", "by=provider&rows=periods",
			} {
				assert.Empty(t, leak.FindString(s.get(base+"&"+query).html), "%s&%s", base, query)
			}
		}
	}

	// The limiter would take each of these for a key that has more under it.
	for _, under := range []string{"/", " ", "acme/", " acme"} {
		s.access = dashboard.Access{Under: under}
		for _, name := range readingPages {
			assert.Empty(t, leak.FindString(s.get(march+"&by=model&page="+name).html), "%q: %s", under, name)
		}
	}
}

func TestOnlyAnAdminOnOurOwnPagesChangesAnything(t *testing.T) {
	s := newSite(t)
	token, budget := s.issue("acme", "one"), limit.Limit{KeyID: "acme", Unit: limit.USD, Max: 5, Per: limit.Day}
	require.NoError(t, s.limits.Set(t.Context(), budget))
	fields := []string{"key", "acme", "models", "m", "expires", "7", "overlap", "0s", "max", "9"}

	for _, name := range changingPages {
		link := "?page=" + name + "&id=" + token.ID
		if strings.HasSuffix(name, "limit") {
			link = "?page=" + name + "&id=acme&unit=usd&per=day"
		}
		s.access = dashboard.Access{Under: "acme"}
		assert.Equal(t, http.StatusForbidden, s.get(link).status, link)
		assert.Equal(t, http.StatusForbidden, s.post(link, fields...).status, link)

		s.access = admin
		assert.Contains(t, s.open(link).html, `method="post"`, "a GET only asks")
		for _, header := range [][2]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://other.example"}, {"Origin", "null"}} {
			r := formRequest(link, fields...)
			r.Header.Set(header[0], header[1])
			assert.Equal(t, http.StatusForbidden, s.do(r).status, "%s %s", link, header)
		}
		for _, method := range []string{http.MethodPut, http.MethodDelete, http.MethodOptions} {
			r := formRequest(link, fields...)
			r.Method = method
			assert.Equal(t, http.StatusMethodNotAllowed, s.do(r).status, "%s %s", method, link)
		}
		assert.Equal(t, http.StatusBadRequest, s.post(link, append(fields, "name", strings.Repeat("x", 70_000))...).status)
	}
	assert.Equal(t, []tokenstore.Token{token}, s.listTokens())
	assert.Equal(t, []limit.Limit{budget}, s.listLimits())
}

func TestClientsTextStaysText(t *testing.T) {
	const text = `"><script>x('&key=%2F#{{.}}`
	s := newSite(t)
	e := event(text, text, 1)
	e.Provider, e.EndUser, e.RequestID, e.ErrorMessage, e.Endpoint, e.Pricing = text, text, text, text, text, "custom step:"+strconv.Quote(text)+"=1"
	s.store(e)
	s.issue(text, text)
	require.NoError(t, s.limits.Set(t.Context(), limit.Limit{KeyID: text, Model: text, Unit: limit.USD, Per: limit.Day}))

	inline, pages := regexp.MustCompile(`<script>|<style| style=| on[a-z]+=|ZgotmplZ`), map[string]bool{}
	s.crawl(march, func(link string, p page) {
		assert.Equal(t, http.StatusOK, p.status, link)
		assert.True(t, strings.HasPrefix(link, "?"), "%s would leave the prefix", link)
		assert.Contains(t, p.header.Get("Content-Security-Policy"), "default-src 'none'")
		if strings.HasPrefix(p.header.Get("Content-Type"), "text/html") {
			assert.Empty(t, inline.FindString(p.html), link)
			assert.Equal(t, "no-store", p.header.Get("Cache-Control"))
			query, _ := url.ParseQuery(link[1:])
			pages[query.Get("page")] = true
		}
	})
	assert.Subset(t, slices.Collect(maps.Keys(pages)), readingPages)
	assert.Contains(t, s.open("?page=request&id="+url.QueryEscape(text)).text(), "A step on "+text)
}

func TestAnyPrefix(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct {
		path    string
		handler http.Handler
	}{
		{"/", s}, {"/a/b/", s}, {"/tokens", s}, {"/a/b/", http.StripPrefix("/a/b", s)}, {"/a/b/", http.StripPrefix("/a/b/", s)}, {"/a/b", http.StripPrefix("/a/b", s)},
	} {
		token, w := s.issue("acme", ""), httptest.NewRecorder()
		c.handler.ServeHTTP(w, formRequest(c.path[1:]+"?page=revoke-token&id="+token.ID))
		assert.Equal(t, "?done=revoked&page=tokens", w.Header().Get("Location"))

		w = httptest.NewRecorder()
		c.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, c.path, nil))
		assert.Contains(t, w.Body.String(), "<h1>Usage</h1>", c.path)
	}
}

func TestPagesWithoutTheirStoreAreNotThere(t *testing.T) {
	s := newSite(t, func(c *dashboard.Config) { c.Tokens, c.Limits = nil, nil })
	assert.NotRegexp(t, "page=(tokens|budgets|issue-token)", s.open("").html)
	for _, name := range append(changingPages, "tokens", "budgets") {
		assert.Equal(t, http.StatusNotFound, s.get("?page="+name).status, name)
	}
}
