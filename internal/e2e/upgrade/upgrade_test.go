// Package upgrade_test guards the two promises to users: what a release has stored opens whole in
// this version, and that release keeps working beside it during a rolling upgrade.
//
// It builds each release from the repository's history.
package upgrade_test

import (
	"bufio"
	"database/sql"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// releases has the commit of each version of a stored format. Add one whenever a format changes.
var releases = []string{
	"e31bd5c", // usage table 1, spool 1, token table 1
}

func TestMain(m *testing.M) { testserver.Main(m) }

// build returns the directory with a release's examples, and with testdata/writer built on it.
func build(t *testing.T, commit string) (bin string) {
	t.Helper()
	source, bin := t.TempDir(), t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(source, "writer"), os.DirFS("testdata/writer")))
	script := `git -C "$0" archive "$1" | tar -x && go build -trimpath -buildvcs=false -o "$2" ./writer ./examples/...`
	cmd := exec.Command("sh", "-c", script, program.Root(), commit, bin)
	cmd.Dir = source
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "this needs a clone with its history: %s", output)
	return bin
}

// event has every field that all releases know.
func event(n int) usagestore.Event {
	return usagestore.Event{
		CreatedAt: time.Date(2026, 10, 1, 0, 0, n/2, n%2*250_000_000, time.UTC), RequestID: fmt.Sprint(n),
		APIFormat: "a", Endpoint: "b", APIKeyID: "zoë's", Provider: "c", Engine: "d", Model: "通义\n", RequestedModel: "e", NodeID: "f", RouteURL: "g",
		StatusCode: 200, OK: true, DurationMS: 1, InputTokens: 2, OutputTokens: 3, TotalTokens: 5, ToolCalls: 4,
		CostInputUSD: 1e-7, CostOutputUSD: 0.5, CostTotalUSD: 0.25, ErrorType: "h", ErrorMessage: "i",
		CachedTokens: new(int64(0)), CacheWriteTokens: new(int64(6)), ContentBytes: new(int64(7)), Documents: new(int64(8)), Pages: new(int64(9)),
		AudioSeconds: new(0.125), CostCacheReadUSD: new(0.375), CostCacheWriteUSD: new(0.625),
	}
}

// writer is a running testdata/writer.
type writer struct {
	*testing.T
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Scanner
}

func startWriter(t *testing.T, bin string, args ...string) *writer {
	t.Helper()
	cmd := exec.Command(filepath.Join(bin, "writer"), args...)
	cmd.Stderr, cmd.SysProcAttr = t.Output(), testserver.DieWithParent()
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	return &writer{t, cmd, in, bufio.NewScanner(out)}
}

func (w *writer) store(from, to int) *writer {
	for n := from; n < to; n++ {
		line, _ := event(n).MarshalJSON()
		_, _ = fmt.Fprintf(w.in, "%s\n", line)
		require.True(w, w.out.Scan())
	}
	return w
}

func (w *writer) end() {
	require.NoError(w, w.in.Close())
	require.NoError(w, w.cmd.Wait())
}

func TestReleases(t *testing.T) {
	for _, commit := range releases {
		bin := build(t, commit)
		t.Run(commit+"/usage in SQLite", func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "usage.sqlite")
			testUsage(t, bin, "dbi:SQLite:dbname="+path, "sqlite", path+"?_busy_timeout=60000")
		})
		t.Run(commit+"/usage in PostgreSQL", func(t *testing.T) {
			dsn := testserver.NewDatabase(t).DSN()
			testUsage(t, bin, dsn, "pgx", dsn)
		})
		t.Run(commit+"/tokens", func(t *testing.T) { testTokens(t, bin) })
	}
}

func testUsage(t *testing.T, bin, dsn, driver, source string) {
	// The release leaves a table, a spool file, and the journal of a process that died.
	spool := t.TempDir()
	startWriter(t, bin, dsn, spool, "table", "write").store(0, 10).end()
	startWriter(t, bin, dsn, spool, "spool", "closed").store(0, 10).end()
	startWriter(t, bin, dsn, spool, "journal", "die").store(0, 10).end()

	// One of its processes goes on while this version migrates, replays and writes.
	running := startWriter(t, bin, dsn, t.TempDir(), "beside", "write").store(0, 5)
	store, err := dbi.New(dbi.Config{DSN: dsn, SpoolDir: spool, WriteTimeout: time.Minute})
	require.NoError(t, err)
	prepared := make(chan error)
	go func() { prepared <- store.Prepare(t.Context()) }()
	running.store(5, 50)
	require.NoError(t, <-prepared)
	ours := func(from, to int) {
		for n := from; n < to; n++ {
			e := event(n)
			e.RequestID, e.Pricing, e.EndUser = "new"+e.RequestID, "custom", "u"
			_, err := store.Store(t.Context(), e)
			require.NoError(t, err)
		}
	}
	ours(0, 10)
	require.NoError(t, store.UpdateRollups(t.Context(), nil))
	running.store(50, 60).end()
	testserver.Await(t, "the spool is replayed", func() bool { return store.Stats().SpoolFiles == 0 })
	require.NoError(t, store.Close(t.Context()))

	// The release can come back, and replay what this version has spooled.
	ours(10, 20)
	_, stderr, err := program.Run("", filepath.Join(bin, "admin"), "replay", "-usage-dsn", dsn, "-spool", spool)
	require.NoError(t, err, stderr)
	report, stderr, err := program.Run("", filepath.Join(bin, "admin"), "report", "-usage-dsn", dsn)
	require.NoError(t, err, stderr)
	assert.Regexp(t, `total +110 +550 `, report)

	// The rollups have what the release wrote before and after they were set up.
	store, err = dbi.New(dbi.Config{DSN: dsn, WriteTimeout: time.Minute})
	require.NoError(t, err)
	require.NoError(t, store.UpdateRollups(t.Context(), nil))
	sums, err := store.Report(t.Context(), usagestore.Filter{})
	require.NoError(t, err)
	assert.Equal(t, [2]int64{110, 550}, [2]int64{sums.Totals.Requests, sums.Totals.TotalTokens})
	require.NoError(t, store.Close(t.Context()))

	db, err := sql.Open(driver, source)
	require.NoError(t, err)
	defer db.Close()
	const released = `api_format, endpoint, api_key_id, provider, engine, model, requested_model, node_id, route_url, status_code, ok, duration_ms,
		input_tokens, output_tokens, total_tokens, tool_calls, cost_input_usd, cost_output_usd, cost_total_usd, error_type, error_message,
		cached_tokens, cache_write_tokens, content_bytes, documents, pages, audio_seconds, cost_cache_read_usd, cost_cache_write_usd`
	for query, want := range map[string]int{
		"SELECT sum(requests) FROM usage_rollups WHERE span = 5 AND depth = 0":        110,
		"SELECT count(DISTINCT request_id) FROM usage_events":                         110,
		"SELECT count(DISTINCT created_at) FROM usage_events":                         60,
		"SELECT count(*) FROM usage_events WHERE pricing = 'custom'":                  10,
		"SELECT count(*) FROM (SELECT DISTINCT " + released + " FROM usage_events) u": 1, // whoever wrote a row, and by whatever way
	} {
		var got int
		require.NoError(t, db.QueryRow(query).Scan(&got))
		assert.Equal(t, want, got, query)
	}
}

func testTokens(t *testing.T, bin string) {
	dsn := testserver.NewDatabase(t).DSN() + " connect_timeout=60" // for a machine that is busy
	oldAdmin, newAdmin := filepath.Join(bin, "admin"), program.Build(t, "admin")
	manage := func(admin, command string, args ...string) string {
		stdout, stderr, err := program.Run("", admin, append([]string{command, "-token-dsn", dsn}, args...)...)
		require.NoError(t, err, stderr)
		return strings.TrimSpace(stdout)
	}
	manage(oldAdmin, "init")
	starred := manage(oldAdmin, "issue", "-model", "a*", "-key-id", "k")
	proxies := []*program.Proxy{
		program.StartProxy(t, filepath.Join(bin, "proxy"), "-token-dsn", dsn), program.StartProxy(t, program.Build(t, "proxy"), "-token-dsn", dsn),
	}
	expect := func(token, model, want string) {
		t.Helper()
		testserver.Await(t, fmt.Sprintf("the old and the new proxy answer %s for %s", want, model), func() bool {
			var got []int
			for _, p := range proxies {
				status, _ := program.Send(t, p.URL+"/v1/chat/completions", token, `{"model":"`+model+`"}`)
				got = append(got, status)
			}
			return fmt.Sprint(got) == want
		})
	}
	expect(starred, "a*", "[200 200]")

	manage(newAdmin, "init")
	several := manage(newAdmin, "issue", "-model", "a,b*", "-key-id", "k")
	expect(starred, "a*", "[200 200]")
	expect(starred, "ab", "[403 403]")
	expect(several, "a", "[200 200]")
	expect(several, "bc", "[403 200]")
	expect(manage(oldAdmin, "issue", "-model", "c"), "c", "[200 200]")

	manage(newAdmin, "revoke", starred)
	manage(oldAdmin, "revoke", several)
	expect(starred, "a*", "[401 401]")
	expect(several, "a", "[401 401]")
}
