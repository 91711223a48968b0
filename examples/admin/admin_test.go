package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
)

func admin(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return adminWithInput(t, "", args...)
}

func adminWithInput(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	var stdout bytes.Buffer
	err := run(t.Context(), args, strings.NewReader(stdin), &stdout, t.Output())
	return stdout.String(), err
}

func spoolFile(t *testing.T, dir, lines string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("there is no spool without flock")
	}
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "usage-spool-host-1.jsonl"), []byte(lines), 0o600))
}

func TestReplayAndReport(t *testing.T) {
	data := t.TempDir()
	old := `{"request_id":"1","created_at":"2020-10-01T12:00:00Z","api_key_id":"=1+1","model":"a;@b,\n\u001b","total_tokens":5,"cost_total_usd":0.1}` + "\n"
	spoolFile(t, filepath.Join(data, "spool"), old+old+"half a li\n")
	out, err := admin(t, "replay", "-data", data)
	require.ErrorContains(t, err, "rejected")
	assert.Equal(t, "3 lines: 1 rows added, 1 stored already, 1 rejected\n", out)

	rejected := filepath.Join(data, "spool", "rejected")
	require.NoError(t, os.RemoveAll(rejected))
	spoolFile(t, rejected, fmt.Sprintf(`{"created_at":%q,"total_tokens":7,"cost_total_usd":0.2}`, time.Now().Add(-30*time.Hour).Format(time.RFC3339)))
	out, err = admin(t, "replay", "-data", data)
	require.NoError(t, err)
	assert.Contains(t, out, "0 lines")
	out, err = admin(t, "replay", "-data", data, "-rejected")
	require.NoError(t, err)
	assert.Contains(t, out, "1 rows added")

	out, err = admin(t, "report", "-data", data, "-format", "CSV")
	require.NoError(t, err)
	assert.Equal(t, "group,name,requests,total_tokens,audio_seconds,documents,pages,total_cost_usd\n"+
		"total,,2,12,0,0,0,0.3\nkey,,1,7,0,0,0,0.2\nkey,'=1+1,1,5,0,0,0,0.1\nmodel,,1,7,0,0,0,0.2\nmodel,\"a;'@b,\n\x1b\",1,5,0,0,0,0.1\n", out)
	out, err = admin(t, "report", "-data", data)
	require.NoError(t, err)
	assert.Contains(t, out, `model  "a;@b,\n\x1b"  1`)

	for bound, want := range map[string]int64{
		"-since=24h": 0, "-since=2d": 7, "-until=1h30m": 12, "-until=2020-10-01": 0, "-until=2020-10-02": 5,
		"-since=2020-10-01T14:00:00+02:00": 12, "-since=2020-10-01 12:00:01": 7, "-key-id==1+1": 5,
	} {
		out, err := admin(t, "report", "-data", data, "-format", "json", bound)
		require.NoError(t, err)
		var report usagestore.Report
		require.NoError(t, json.Unmarshal([]byte(out), &report))
		assert.Equal(t, want, report.Totals.TotalTokens, bound)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "mistyped")
	for want, args := range map[string][]string{
		"no command":                        nil,
		"unknown command":                   {"reprot"},
		"not a time like":                   {"report", "-since", "01/02/2026"},
		"-since must be before":             {"report", "-since", "2026-10-01", "-until", "2026-10-01"},
		"-format is none of":                {"report", "-format", "xml"},
		"usage.sqlite":                      {"report", "-data", missing},
		"x.sqlite":                          {"report", "-usage-dsn", "dbi:SQLite:dbname=" + missing + "/x.sqlite"},
		"no time zone":                      {"report", "-zone", "Berlin"},
		"not a month like":                  {"report", "-month", "2026-13"},
		"-month goes with":                  {"export", "-month", "2026-12", "-since", "7d"},
		"none of hour, day, week and month": {"report", "-step", "year"},
		"none of key, model":                {"report", "-by", "key,colour"},
		"-depth is negative":                {"report", "-depth", "-1"},
		"leave the flag out":                {"report", "-under", ""},
		"none of csv and jsonl":             {"export", "-format", "table"},
		"-usage-log goes with":              {"export", "-usage-log", missing, "-data", missing},
		"-usage-log: stat":                  {"report", "-usage-log", missing + "/"},
		"either -before":                    {"prune", "-yes", "-keep", "1", "-before", "2020-01-01"},
		"not a number of days":              {"prune", "-yes", "-keep", "-5"},
		"in the future":                     {"prune", "-yes", "-before", "9000-01-01"},
		"earlier than 1970":                 {"prune", "-yes", "-before", "0001-01-01"},
		"mistyped/usage.sqlite":             {"prune", "-yes", "-keep", "1", "-data", missing},
		"y.sqlite":                          {"rebuild", "-usage-dsn", "dbi:SQLite:dbname=" + missing + "/y.sqlite"},
		"spool":                             {"replay", "-data", missing},
	} {
		_, err := admin(t, args...)
		require.ErrorContains(t, err, want)
	}
	assert.NoDirExists(t, missing)
}
