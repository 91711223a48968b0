package program_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

const (
	chat   = "/v1/chat/completions"
	answer = `{"choices":[],"usage":{"prompt_tokens":1000,"completion_tokens":10}}`
)

func finalReport(t *testing.T, p *program.Proxy) (report usagestore.Report) {
	t.Helper()
	_, printed, _ := strings.Cut(p.Stdout.String(), "usage report.\n")
	require.NoError(t, json.Unmarshal([]byte(printed), &report), printed)
	return report
}

func TestTheProxyWorksWithNoFlags(t *testing.T) {
	p := program.StartProxy(t, program.Build(t, "proxy"))
	printed, _, err := program.Run("", "sh", "-c", regexp.MustCompile(`(?m)^curl .*`).FindString(p.Stdout.String()))
	require.NoError(t, err)
	assert.Contains(t, printed, "demo model")
	var said struct {
		Usage struct {
			Total int64 `json:"total_tokens"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(printed), &said))

	_, stream := program.Send(t, p.URL+chat, p.Token, `{"stream":true,"messages":[{"content":"Hello"}]}`)
	assert.True(t, strings.HasSuffix(stream, "data: [DONE]\n\n"))
	status, _ := program.Send(t, p.URL+chat, p.Token, `{"model":"other"}`)
	assert.Equal(t, 403, status)
	status, _ = program.Send(t, p.URL+chat, "", `{"model":"demo"}`)
	assert.Equal(t, 401, status)

	assert.True(t, p.Ready(t))
	vars := p.Vars(t)
	assert.EqualValues(t, 2, vars.Meter.Events)
	assert.EqualValues(t, 1, vars.Authorizer.Refusals["other_model"])
	assert.True(t, vars.Usage.Up)

	require.NoError(t, p.Stop(os.Interrupt))
	totals := finalReport(t, p).Totals
	assert.Positive(t, totals.TotalCostUSD)
	assert.Equal(t, 2*said.Usage.Total, totals.TotalTokens)
	assert.Empty(t, p.Stderr.String())
}

func TestTheProxyFinishesRunningRequestsOnSIGTERM(t *testing.T) {
	var p *program.Proxy
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/api"+chat+" Bearer sk-upstream", r.URL.Path+" "+r.Header.Get("Authorization"))
		assert.NoError(t, p.Process.Signal(syscall.SIGTERM))
		testserver.Await(t, "the proxy takes no more requests", func() bool {
			_, _, err := program.Run("", "curl", p.URL)
			return err != nil
		})
		fmt.Fprint(w, answer)
	}))
	defer upstream.Close()
	t.Setenv("UPSTREAM_KEY", "sk-upstream")
	p = program.StartProxy(t, program.Build(t, "proxy"), "-upstream", upstream.URL+"/api/v1/", "-key-env", "UPSTREAM_KEY", "-model", "m")

	_, got := program.Send(t, p.URL+chat, p.Token, `{"model":"m"}`)
	assert.JSONEq(t, answer, got)
	require.NoError(t, p.Stop(syscall.Signal(0)))
	assert.EqualValues(t, 1010, finalReport(t, p).Totals.TotalTokens)
}

func TestTheProxyAndTheAdminOnPostgreSQL(t *testing.T) {
	db, admin := testserver.NewDatabase(t), program.Build(t, "admin")
	dsn := fmt.Sprintf("dbi:Pg:host=127.0.0.1;port=%d;dbname=%s;user=postgres;password=hunter2;connect_timeout=60", db.Port, db.Name)
	manage := func(stdin, command string, args ...string) string {
		stdout, stderr, err := program.Run(stdin, admin, append([]string{command, "-token-dsn", dsn}, args...)...)
		require.NoError(t, err, stderr)
		return strings.TrimSpace(stdout)
	}
	manage("", "init")
	manage("", "init")

	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "sk-upstream", r.Header.Get("X-Api-Key")+r.Header.Get("Authorization"))
		fmt.Fprint(w, answer)
	}))
	defer upstream.Close()
	t.Setenv("UPSTREAM_KEY", "sk-upstream")
	routes := filepath.Join(t.TempDir(), "routes.json")
	require.NoError(t, os.WriteFile(routes, fmt.Appendf(nil, `{
		"good": {"url": %[1]q, "key_env": "UPSTREAM_KEY", "key_header": "X-Api-Key", "prices": {"m": {"Input": 2, "Output": 100}}},
		"keyless": {"url": %[1]q, "key_env": "NOT_SET"},
		"dead": {"url": "http://127.0.0.1:%[2]d"}}`, upstream.URL, testserver.FreePort(t)), 0o600))
	link := testserver.NewLink(t, db)
	p := program.StartProxy(t, program.Build(t, "proxy"), "-token-dsn", link.DSN()+" password=hunter2", "-usage-dsn", dsn, "-routes", routes)

	var tokens []string
	for provider, want := range map[string]string{
		"good": "200 " + answer, "unknown": `403 {"error":"forbidden: no route for this token"}`,
		"keyless": `503 {"error":"backend unavailable"}`, "dead": `502 {"error":"backend unavailable"}`,
	} {
		token := manage("", "issue", "-model", "m", "-provider", provider, "-key-id", "alice", "-ttl", "1h")
		var status int
		var body string
		testserver.Await(t, "the token is checked", func() bool { // a slow machine lets the store's lease lapse
			status, body = program.Send(t, p.URL+"/api/chat", token, `{}`)
			return !strings.Contains(body, "token check unavailable")
		})
		assert.Equal(t, want, fmt.Sprint(status, " ", strings.TrimSpace(body)))
		tokens = append(tokens, token)
	}

	manage("", "revoke", tokens[0])
	manage(tokens[1]+"\r\n", "revoke")
	manage("", "revoke", "-key-id", "alice")
	for _, token := range tokens {
		testserver.Await(t, "the token is refused", func() bool {
			status, _ := program.Send(t, p.URL+"/v1/models", token, "")
			return status == 401
		})
	}
	_, stderr, err := program.Run("", admin, "revoke", "-token-dsn", dsn, tokens[0])
	require.Error(t, err)
	assert.Equal(t, "admin: no such token\n", stderr)

	_, vars := program.Send(t, p.OpsURL+"/debug/vars", "", "")
	assert.NotContains(t, vars+p.Stderr.String(), "hunter2")
	testserver.Await(t, "the proxy listens for revocations", func() bool { return p.Vars(t).Tokens.Listening })
	link.Down()
	testserver.Await(t, "the proxy is not ready", func() bool { return !p.Ready(t) })

	require.NoError(t, p.Stop(os.Interrupt))
	table, _, err := program.Run("", admin, "report", "-usage-dsn", dsn, "-since", "24h")
	require.NoError(t, err)
	assert.Regexp(t, `key +alice +4 +1010 +0 +0 +0 +0.003\n`, table)
}

func TestTheProxyForwardsEachAPIWithItsKeyAndPrices(t *testing.T) {
	seen := make(chan string, 1)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r.RequestURI + " " + r.Header.Get("Authorization") + r.Header.Get("X-Goog-Api-Key") + r.Header.Get("Api-Key")
		fmt.Fprint(w, answer)
	}))
	defer upstream.Close()
	t.Setenv("UPSTREAM_KEY", "ours")
	routes, prices := filepath.Join(t.TempDir(), "routes.json"), filepath.Join(t.TempDir(), "prices.txt")
	require.NoError(t, os.WriteFile(routes, fmt.Appendf(nil, `{
		"google":  {"url": %[1]q, "key_env": "UPSTREAM_KEY", "key_header": "X-Goog-Api-Key", "models": ["gemini-*"]},
		"bedrock": {"url": %[1]q, "key_env": "UPSTREAM_KEY", "models": ["arn:*"]},
		"azure":   {"url": %[1]q, "key_env": "UPSTREAM_KEY", "key_header": "Api-Key"}}`, upstream.URL), 0o600))
	require.NoError(t, os.WriteFile(prices, []byte("[azure]\nprod input=1 output=100\n"), 0o600))
	p := program.StartProxy(t, program.Build(t, "proxy"), "-routes", routes, "-prices", prices, "-provider", "azure", "-model", "prod, gemini-*,arn:*")

	for path, key := range map[string]string{
		"/v1beta/models/gemini-2.5-pro:generateContent?alt=json":                                          "ours",
		"/openai/deployments/prod/chat/completions?api-version=2024-10-21":                                "ours",
		"/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A%3Afoundation-model%2Famazon.nova-lite-v1%3A0/converse": "Bearer ours",
	} {
		status, body := program.Send(t, p.URL+path, p.Token, "{}")
		require.Equal(t, 200, status, body)
		assert.Equal(t, path+" "+key, <-seen)
	}
	require.NoError(t, p.Stop(os.Interrupt))
	assert.InDelta(t, 0.00135+0.002+0.0000624, finalReport(t, p).Totals.TotalCostUSD, 1e-12)
	assert.Empty(t, p.Stderr.String())
}

func TestStreamsUnderWayAreBilledHoweverTheProxyStops(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"12345678"}}]}`+"\n\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer upstream.Close()
	binary := program.Build(t, "proxy")

	for _, signal := range []os.Signal{syscall.SIGTERM, os.Kill} {
		data := t.TempDir()
		args := []string{"-upstream", upstream.URL, "-data", data, "-grace", "10ms"}
		p := program.StartProxy(t, binary, args...)
		for range 10 {
			r, _ := http.NewRequest(http.MethodPost, p.URL+chat, strings.NewReader(`{"stream":true}`))
			r.Header.Set("X-Api-Key", p.Token)
			response, err := http.DefaultClient.Do(r)
			require.NoError(t, err)
			defer response.Body.Close()
			_, err = response.Body.Read(make([]byte, 1)) // the header may come before the meter has seen any text
			require.NoError(t, err)
		}
		if signal == os.Kill {
			testserver.Await(t, "all are noted with their text", func() bool {
				files, _ := filepath.Glob(filepath.Join(data, "spool", "*.notes"))
				notes, _ := os.ReadFile(strings.Join(files, "")) // no file, while there are two
				return strings.Count(string(notes), `"output_tokens":2,`) == 10
			})
		}
		_ = p.Stop(signal)

		p = program.StartProxy(t, binary, args...)
		testserver.Await(t, "the spool is empty", func() bool { return p.Vars(t).Usage.SpoolFiles == 0 })
		require.NoError(t, p.Stop(os.Interrupt))
		report := finalReport(t, p)
		assert.Equal(t, usagestore.Totals{Requests: 10, InputTokens: 10, OutputTokens: 20, TotalTokens: 30}, report.Totals, signal)
		assert.False(t, report.Recent[0].OK)
	}
}
