//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func event(at, key, requested, model string, cost float64) usagestore.Event {
	created, _ := usagestore.ParseTime(at)
	return usagestore.Event{
		CreatedAt: created, RequestID: at, APIKeyID: key, Provider: "openai", RequestedModel: requested, Model: model, OK: cost > 0, TotalTokens: 10, CostTotalUSD: cost,
	}
}

// december has an event on each side of both ends of that month in Berlin.
var december = []usagestore.Event{
	event("2025-11-30 22:59:59.999999", "acme/search/alice", "gpt-4o", "gpt-4o-2024-08-06", 100),
	event("2025-11-30 23:00", "acme/search/alice", "gpt-4o", "gpt-4o-2024-08-06", 0.1),
	event("2025-12-01 12:00", "acme/search/alice", "gpt-4o", "gpt-4o-2024-08-06", 0.2),
	event("2025-12-01 13:00", "acme/ads", "embed", "embed", 2.5e-10),
	event("2025-12-01 14:00", "acme2", "gpt-4o", "gpt-4o", 7),
	event("2025-12-31 22:00", "acme/search/bob", "", "", 0),
	event("2025-12-31 22:59:59", "acme/search/bob", "Qwen3", "Qwen3", 12345.6789),
	event("2025-12-31 23:00", "acme", "gpt-4o", "gpt-4o", 1000),
}

// fill stores events in the source that a flag names, and returns that flag.
func fill(t *testing.T, source string, events []usagestore.Event) (flag string) {
	t.Helper()
	var store usagestore.UsageStore
	var err error
	switch dir := t.TempDir(); source {
	case "SQLite":
		flag = "-data=" + dir
		store, err = dbi.New(dbi.Config{Path: dir + "/usage.sqlite", WriteTimeout: time.Minute})
	case "PostgreSQL":
		dsn := testserver.NewDatabase(t).DSN()
		flag = "-usage-dsn=" + dsn
		store, err = dbi.New(dbi.Config{DSN: dsn, WriteTimeout: time.Minute})
	default:
		flag = "-usage-log=" + dir + "/usage"
		store, err = jsonlog.New(jsonlog.Config{Path: dir + "/usage", Mode: jsonlog.Mode(source), DisableFsync: true})
	}
	require.NoError(t, err)
	for _, e := range events {
		_, err := store.Store(t.Context(), e)
		require.NoError(t, err)
	}
	require.NoError(t, store.Close(context.Background()))
	return flag
}

func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	out, err := admin(t, args...)
	require.NoError(t, err, args)
	return out
}

const invoiceFlags = "report -by key,model -step day -zone Europe/Berlin -under acme -month 2025-12"

func TestAnInvoiceIsTheSameFromEverySource(t *testing.T) {
	for _, source := range []string{"SQLite", "PostgreSQL", "file", "dir"} {
		t.Run(source, func(t *testing.T) {
			assert.Equal(t, `Usage under acme from 2025-12-01 00:00:00 until 2026-01-01 00:00:00 (Europe/Berlin)

day         key                model              requests  failed  total_tokens     total_cost_usd
2025-12-01  acme/search/alice  gpt-4o-2024-08-06         2       0            20      0.30000000000
2025-12-01  acme/ads           embed                     1       0            10      0.00000000025
2025-12-31  acme/search/bob    Qwen3                     1       0            10  12345.67890000000
2025-12-31  acme/search/bob    -                         1       1            10      0.00000000000
                                                  --------  ------  ------------  -----------------
total                                                    5       1            50  12345.97890000025
`, mustRun(t, append(strings.Fields(invoiceFlags), fill(t, source, december))...))
		})
	}
}

func TestAnInvoiceAsCSVAndJSON(t *testing.T) {
	args := []string{"report", fill(t, "file", december), "-depth=2", "-step=month", "-zone=Europe/Berlin", "-under=acme", "-month=2025-12"}
	assert.Equal(t, "month,key,requests,failed,input_tokens,output_tokens,total_tokens,cached_tokens,cache_write_tokens,tool_calls,audio_seconds,documents,pages,total_cost_usd\n"+
		"2025-12,acme/search,4,1,0,0,40,0,0,0,0,0,0,12345.9789\n2025-12,acme/ads,1,0,0,0,10,0,0,0,0,0,0,0.00000000025\n", mustRun(t, append(args, "-format=csv")...))

	var got struct {
		Since, Zone string
		Groups      []usagestore.Group
		Totals      map[string]json.Number
	}
	require.NoError(t, json.Unmarshal([]byte(mustRun(t, append(args, "-format=json")...)), &got))
	require.Len(t, got.Groups, 2)
	assert.Equal(t, []string{"2025-12-01T00:00:00+01:00", "Europe/Berlin", "acme/search"}, []string{got.Since, got.Zone, got.Groups[0].APIKeyID})
	assert.Equal(t, json.Number("12345.97890000025"), got.Totals["total_cost_usd"])
	assert.Contains(t, mustRun(t, append(args, "-format=json", "-provider=nobody")...), `"groups": []`)
}

func TestAnInvoiceHasEveryMeasureOfAGroup(t *testing.T) {
	group := usagestore.Group{Failed: 1, Totals: usagestore.Totals{
		Requests: 2, InputTokens: 3, OutputTokens: 4, TotalTokens: 5, CachedTokens: 6, CacheWriteTokens: 7, ToolCalls: 8, AudioSeconds: 9, Documents: 10, Pages: 11, TotalCostUSD: 12,
	}}
	shown := map[string]float64{}
	for _, m := range measures {
		shown[m.name] = m.value(&group)
	}
	want, _ := json.Marshal(group)
	got, _ := json.Marshal(shown)
	assert.JSONEq(t, string(want), string(got))
}

func TestFlagsAsPeopleWriteThem(t *testing.T) {
	args := append(strings.Fields(invoiceFlags), fill(t, "file", december))
	want := mustRun(t, args...)
	for _, flag := range []string{
		"-by=Keys, MODELS,", "-by=key model", "-by=api-key-id", "-step= Daily", "-step=days", "-zone=europe/berlin ", "-under= acme/", "-format=Table",
		"-month=2025/12", "-month=12.2025", "-month=dec 2025", "-month=December, 2025", "-month=202512",
	} {
		assert.Equal(t, want, mustRun(t, append(args, flag)...), flag)
	}
	assert.Equal(t, strings.Replace(want, "under acme", "under acme at openai", 1), mustRun(t, append(args, "-provider=OpenAI")...))
}

func TestFiltersSelect(t *testing.T) {
	source := fill(t, "SQLite", december)
	for flags, cost := range map[string]string{
		"-model gpt-4o": "1107.3", "-model GPT-4o": "1107.3", "-model gpt-4o-2024-08-06": "100.3", "-model qwen3": "12345.6789", "-model embed": "0.00000000025",
		"-month 2026-1": "0", "-month 2026-1 -zone CET": "1000", "-until 2025-12-1 -zone Europe/Berlin": "100", "-until 2025-12-01": "100.1",
		"-until 2025-12-01T00:00 -zone Europe/Berlin": "100", "-until 2025-12-01T00:00Z -zone Europe/Berlin": "100.1",
		"-key-id acme": "1000", "-outcome FAILED": "0", "-outcome ok -under acme2": "7",
	} {
		out := mustRun(t, append(strings.Fields("report -format csv "+flags), source)...)
		assert.Regexp(t, `\ntotal,.*,`+cost+`\n`, out, flags)
	}
}

func TestAKeyIDInAnotherCaseIsNamedAndNotBilled(t *testing.T) {
	var stdout, stderr bytes.Buffer
	require.NoError(t, run(t.Context(), []string{"report", fill(t, "file", december), "-under=ACME/Search", "-format=csv"}, nil, &stdout, &stderr))
	assert.Contains(t, stdout.String(), "total,,0,")
	assert.Equal(t, `No event has the key id "ACME/Search", but some have "acme/search": letter case counts.`+"\n", stderr.String())
}

func TestClientsTextStaysText(t *testing.T) {
	e := event("2025-12-01", "=1+1", "", "\x1b[2J\u202e\ttotal", 1)
	e.EndUser, e.ErrorMessage = "@SUM(A1)", "-2;+3"
	source := fill(t, "file", []usagestore.Event{e})
	assert.Contains(t, mustRun(t, "report", source, "-by=model"), "\n"+`"\x1b[2J\u202e\ttotal"  `)
	assert.Contains(t, mustRun(t, "report", source, "-by=key,end user", "-format=csv"), "\n'=1+1,'@SUM(A1),1,")
	assert.Regexp(t, `,'=1\+1,.*,'-2;'\+3,.*,'@SUM\(A1\)\n`, mustRun(t, "export", source))
}

func TestAFileThatIsNoLogIsNoEmptyReport(t *testing.T) {
	path := t.TempDir() + "/usage.jsonl.gz"
	require.NoError(t, os.WriteFile(path, []byte("\x1f\x8b\x08"), 0o600))
	for _, name := range []string{"report", "export"} {
		out, err := admin(t, name, "-usage-log", path)
		require.ErrorContains(t, err, "holds no usage event")
		assert.Empty(t, out)
	}
}
