package program_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/tokenstore/pg"
)

// visitor keeps cookies, as a browser does.
type visitor struct {
	*testing.T
	http.Client
}

func newVisitor(t *testing.T) *visitor {
	jar, _ := cookiejar.New(nil)
	return &visitor{t, http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}}
}

// visit sends the form, if there is one.
func (v *visitor) visit(target string, form url.Values) (status int, page string) {
	v.Helper()
	send := v.Get
	if form != nil {
		send = func(target string) (*http.Response, error) { return v.PostForm(target, form) }
	}
	response, err := send(target)
	require.NoError(v, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(v, err)
	return response.StatusCode, string(body)
}

func TestOnlyThePrintedLinkOpensTheDashboard(t *testing.T) {
	binary := program.Build(t, "proxy")
	p, other, v := program.StartProxy(t, binary, "-allow-origin", "*"), program.StartProxy(t, binary), newVisitor(t)
	_, otherSecret, _ := strings.Cut(other.LoginURL, "=")
	v.visit(other.LoginURL, nil) // whose cookie comes along, since it is for the same host
	for _, path := range []string{"", "/", "/?format=csv", "/login", "/login?secret=", "/login?secret=" + otherSecret, "/login?secret=" + p.Token} {
		status, _ := v.visit(p.URL+"/dashboard"+path, nil)
		assert.Equal(t, http.StatusForbidden, status, path)
	}
	status, _ := program.Send(t, p.URL+"/dashboard/", p.Token, "")
	assert.Equal(t, http.StatusForbidden, status, "a client's token is no login")

	program.Send(t, p.URL+chat, p.Token, `{"messages":[]}`)
	testserver.Await(t, "the request is in the chart", func() bool {
		_, page := v.visit(p.LoginURL, nil)
		return strings.Contains(page, "Spend by day")
	})
	api, _ := url.Parse(p.URL + chat)
	assert.Empty(t, v.Jar.Cookies(api), "the session never travels towards an upstream")
}

func TestDemoDataStaysApartFromRealData(t *testing.T) {
	binary, temporary := program.Build(t, "proxy"), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	p := program.StartProxy(t, binary, "-demo-data")
	require.NoError(t, p.Stop(os.Interrupt))
	assert.Greater(t, finalReport(t, p).Totals.Requests, int64(10_000))
	for _, dir := range []string{p.Dir, temporary} {
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Empty(t, left)
	}

	_, stderr, err := program.Run("", binary, "-demo-data", "-usage-dsn", "dbi:SQLite:dbname="+temporary+"/real.sqlite")
	assert.Error(t, err)
	assert.Contains(t, stderr, "-demo-data cannot be used with a real database")
}

func TestATokenIssuedOnThePageWorksWithPostgreSQL(t *testing.T) {
	db := testserver.NewDatabase(t)
	admin, err := pg.NewAdmin(pg.Config{DSN: db.DSN()})
	require.NoError(t, err)
	defer admin.Close()
	require.NoError(t, admin.Migrate(t.Context()))
	p, v := program.StartProxy(t, program.Build(t, "proxy"), "-token-dsn", db.DSN(), "-usage-dsn", db.DSN()), newVisitor(t)
	testserver.Await(t, "the proxy is ready", func() bool { return p.Ready(t) })

	v.visit(p.LoginURL, nil)
	_, page := v.visit(p.URL+"/dashboard/?page=issue-token", url.Values{"key": {"acme/ci"}, "models": {"demo"}, "expires": {"never"}})
	status, _ := program.Send(t, p.URL+chat, regexp.MustCompile(`tg_[\w-]+`).FindString(page), `{"messages":[]}`)
	assert.Equal(t, http.StatusOK, status)
	testserver.Await(t, "the request is listed", func() bool {
		_, page := v.visit(p.URL+"/dashboard/?page=requests&key=acme", nil)
		return strings.Contains(page, "acme/ci")
	})
	_, export := v.visit(p.URL+"/dashboard/?page=tokens&format=csv", nil)
	assert.Regexp(t, `,acme/ci,demo,.*,never\n`, export)
}
