package program_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
)

func TestTwoProxiesKeepToTheBudgetThatTheAdminSets(t *testing.T) {
	// A request costs five cents.
	var served atomic.Int64
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		served.Add(1)
		fmt.Fprint(w, answer)
	}))
	defer upstream.Close()
	prices := filepath.Join(t.TempDir(), "prices.txt")
	require.NoError(t, os.WriteFile(prices, []byte("demo input=0 output=5000\n"), 0o600))
	binary, admin := program.Build(t, "proxy"), program.Build(t, "admin")

	for name, database := range map[string][]string{"SQLite": {"-data", t.TempDir()}, "PostgreSQL": {"-usage-dsn", testserver.NewDatabase(t).DSN()}} {
		t.Run(name, func(t *testing.T) {
			manage := func(line string) string {
				stdout, stderr, err := program.Run("", admin, append(strings.Fields("limit "+line), database...)...)
				require.NoError(t, err, stderr)
				return stdout
			}
			var proxies [2]*program.Proxy
			for i := range proxies {
				proxies[i] = program.StartProxy(t, binary, append(database, "-upstream", upstream.URL, "-prices", prices)...)
			}
			send := func(i int) int {
				p := proxies[i%len(proxies)]
				status, _ := program.Send(t, p.URL+chat, p.Token, `{"max_tokens":10}`)
				return status
			}

			served.Store(0)
			manage("set demo -max 1 -per ever")
			for _, p := range proxies {
				testserver.Await(t, "the proxy knows the limit", func() bool { return p.Vars(t).Limits.Limits == 1 })
			}
			var clients sync.WaitGroup
			for i := range 200 {
				clients.Go(func() { assert.Contains(t, []int{200, 402, 429, 503}, send(i)) })
			}
			clients.Wait()
			for i := range proxies {
				testserver.Await(t, "the budget is spent", func() bool { return send(i) == http.StatusPaymentRequired })
			}
			testserver.Await(t, "the operator is told", func() bool {
				return strings.Contains(proxies[0].Stderr.String()+proxies[1].Stderr.String(), "share=1")
			})
			assert.Contains(t, []int64{20, 21}, served.Load(), "a dollar, and one request at most")
			spent := regexp.MustCompile(`demo +- +usd +ever +UTC +1 +(1|1.05) +never`)
			testserver.Await(t, "the admin sees the spend", func() bool { return spent.MatchString(manage("list")) })

			manage("delete demo -per ever")
			for i := range proxies {
				testserver.Await(t, "the key is served again", func() bool { return send(i) == http.StatusOK })
			}
		})
	}
}

func TestWhileTheLedgerIsDownOnlyKeysWithLimitsAreRefused(t *testing.T) {
	db, binary, admin := testserver.NewDatabase(t), program.Build(t, "proxy"), program.Build(t, "admin")
	for _, c := range []struct {
		keyID, failOpen string
		want            int
	}{{"other", "false", http.StatusOK}, {"demo", "false", http.StatusServiceUnavailable}, {"demo", "true", http.StatusOK}} {
		_, stderr, err := program.Run("", admin, "limit", "set", c.keyID, "-max", "1", "-per", "ever", "-usage-dsn", db.DSN())
		require.NoError(t, err, stderr)
		link := testserver.NewLink(t, db)
		p := program.StartProxy(t, binary, "-usage-dsn", link.DSN(), "-fail-open="+c.failOpen)
		testserver.Await(t, "the proxy knows the limits", func() bool { return p.Vars(t).Limits.Up })
		link.Down()
		status, body := program.Send(t, p.URL+chat, p.Token, `{}`)
		assert.Equal(t, c.want, status, body)
	}
}
