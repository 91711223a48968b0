//go:build unix

package main

import (
	"context"
	"encoding/csv"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExportAsCSV(t *testing.T) {
	events := slices.Clone(december)
	events[3].CachedTokens, events[3].ErrorMessage = new(int64(0)), "a, \"b\"\nc"
	out := mustRun(t, "export", fill(t, "SQLite", events), "-under=acme", "-until=2025-12-02", "-zone=Asia/Kolkata", "-newest-first", "-limit=2")
	rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	require.NoError(t, err)
	for name, want := range map[string][]string{
		"created_at": {"2025-12-01T18:30:00+05:30", "2025-12-01T17:30:00+05:30"}, "api_key_id": {"acme/ads", "acme/search/alice"}, "ok": {"1", "1"},
		"cost_total_usd": {"0.00000000025", "0.2"}, "cached_tokens": {"0", ""}, "error_message": {"a, \"b\"\nc", ""},
	} {
		var got []string
		for _, row := range rows[1:] {
			got = append(got, row[slices.Index(rows[0], name)])
		}
		assert.Equal(t, want, got, name)
	}
}

func TestAnExportInJSONLinesIsALog(t *testing.T) {
	source, path := fill(t, "SQLite", december), t.TempDir()+"/export.jsonl"
	lines := mustRun(t, "export", source, "-format=JSON Lines")
	require.NoError(t, os.WriteFile(path, []byte(lines), 0o600))
	assert.Equal(t, len(december), strings.Count(lines, "\n"))
	assert.Equal(t, mustRun(t, "export", source), mustRun(t, "export", "-usage-log", path))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAShortWriteIsAFailure(t *testing.T) {
	short := writerFunc(func(p []byte) (int, error) { return len(p) - 1, nil })
	for _, copies := range []int{1, 100} { // within the buffer, and beyond it
		source := fill(t, "file", slices.Repeat(december, copies))
		for _, line := range []string{"export", "export -format jsonl", "export -model none", "report", "report -format json", "report -by key -format csv"} {
			assert.ErrorIs(t, run(t.Context(), append(strings.Fields(line), source), nil, short, t.Output()), io.ErrShortWrite, line)
		}
	}
}

func TestAnInterruptedExportEndsWithAWholeLine(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out strings.Builder
	err := run(ctx, []string{"export", "-format=jsonl", fill(t, "file", slices.Repeat(december, 100))}, nil, writerFunc(func(p []byte) (int, error) {
		interrupt()
		return out.Write(p)
	}), t.Output())
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, "incomplete")
	assert.True(t, strings.HasSuffix(out.String(), "}\n"))
	assert.Less(t, strings.Count(out.String(), "\n"), 100*len(december))
}
