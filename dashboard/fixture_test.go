package dashboard_test

import (
	"context"
	"encoding/csv"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

// march selects the days of the tests' events, of which noon is one instant.
const march = "?from=2026-03-01&to=2026-03-31"

var (
	noon  = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	admin = dashboard.Access{Admin: true}
)

// site is a dashboard on stores in memory. Its requests are made with access.
type site struct {
	*testing.T
	http.Handler
	access dashboard.Access

	usage  *usagetest.Store
	tokens *memory.Store
	limits *limit.Limiter
	log    testserver.Log
}

func newSite(t *testing.T, changes ...func(*dashboard.Config)) *site {
	t.Helper()
	s := &site{T: t, access: admin, usage: usagetest.New(), tokens: memory.New()}
	var err error
	s.limits, err = limit.New(limit.Config{Ledger: limit.NewMemoryLedger()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.limits.Close(context.Background()) })

	config := dashboard.Config{
		Access: func(*http.Request) dashboard.Access { return s.access },
		Usage:  s.usage, Tokens: s.tokens.Admin(), Limits: s.limits, Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
	}
	for _, change := range changes {
		change(&config)
	}
	s.Handler, err = dashboard.New(config)
	require.NoError(t, err)
	return s
}

// event is a request that succeeded at noon.
func event(keyID, model string, cost float64) usagestore.Event {
	return usagestore.Event{
		CreatedAt: noon, APIKeyID: keyID, Model: model, Provider: "openai", OK: true, StatusCode: 200,
		InputTokens: 100, OutputTokens: 20, TotalTokens: 120, CostTotalUSD: cost, Pricing: "custom",
	}
}

func (s *site) store(events ...usagestore.Event) {
	s.Helper()
	for _, e := range events {
		_, err := s.usage.Store(s.Context(), e)
		require.NoError(s, err)
	}
}

func (s *site) issue(keyID, name string) tokenstore.Token {
	s.Helper()
	_, token, err := s.tokens.Admin().Issue(s.Context(), tokenstore.Grant{Models: []string{"gpt-4o"}, KeyID: keyID, Name: name, Expires: tokenstore.Never})
	require.NoError(s, err)
	return token
}

func (s *site) listTokens() []tokenstore.Token {
	s.Helper()
	tokens, err := s.tokens.Admin().List(s.Context(), "")
	require.NoError(s, err)
	return tokens
}

func (s *site) listLimits() (limits []limit.Limit) {
	s.Helper()
	statuses, err := s.limits.List(s.Context(), "")
	require.NoError(s, err)
	for _, status := range statuses {
		limits = append(limits, status.Limit)
	}
	return limits
}

type page struct {
	status int
	header http.Header
	html   string
}

func (s *site) do(r *http.Request) page {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return page{w.Code, w.Header(), w.Body.String()}
}

func (s *site) get(link string) page { return s.do(httptest.NewRequest(http.MethodGet, "/"+link, nil)) }

// open is get for a page that must be there.
func (s *site) open(link string) page {
	s.Helper()
	p := s.get(link)
	require.Equal(s, http.StatusOK, p.status, "%s: %s", link, p.text())
	return p
}

func formRequest(link string, pairs ...string) *http.Request {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		values.Set(pairs[i], pairs[i+1])
	}
	r := httptest.NewRequest(http.MethodPost, "/"+link, strings.NewReader(values.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (s *site) post(link string, pairs ...string) page { return s.do(formRequest(link, pairs...)) }

func (s *site) csv(link string) [][]string {
	s.Helper()
	p := s.open(link + "&format=csv")
	require.Equal(s, "text/csv; charset=utf-8", p.header.Get("Content-Type"))
	rows, err := csv.NewReader(strings.NewReader(p.html)).ReadAll()
	require.NoError(s, err)
	return rows
}

var tag = regexp.MustCompile(`<[^>]*>`)

// text is what a reader sees, with single spaces.
func (p page) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(p.html, " "))), " ")
}

// all returns the first group of each match.
func (p page) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.html, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// link returns where the first link with that text leads, or "".
func (p page) link(text string) string {
	return append(p.all(`href="([^"]*)"[^>]*>`+regexp.QuoteMeta(text)+`</a>`), "")[0]
}

var paramValue = regexp.MustCompile(`(&|\?)(from|to|before|measure|range|step)=[^&]*`)

// crawl follows links from a page, and visits one page of each kind: those that differ only in
// their times and measures are of one.
func (s *site) crawl(start string, visit func(link string, p page)) {
	seen := map[string]bool{}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		p := s.get(queue[0])
		visit(queue[0], p)
		for _, link := range p.all(`(?:href|src|action)="([^"#][^"]*)"`) {
			kind := strings.TrimLeft(paramValue.ReplaceAllString(link, ""), "?&")
			if !seen[kind] && strings.Count(kind, "&") < 3 {
				seen[kind], queue = true, append(queue, link)
			}
		}
	}
}
