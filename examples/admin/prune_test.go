//go:build unix

package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
)

func TestPruneAndRebuildChangeNoInvoice(t *testing.T) {
	for _, backend := range []string{"SQLite", "PostgreSQL"} {
		t.Run(backend, func(t *testing.T) {
			source := fill(t, backend, december)
			invoice := func() string { return mustRun(t, append(strings.Fields(invoiceFlags), source)...) }
			left := func() int { return strings.Count(mustRun(t, "export", source, "-format=jsonl"), "\n") }
			want := invoice()

			for _, answer := range []string{"", "\n", "no\n", "yesterday\n"} {
				_, err := adminWithInput(t, answer, "prune", source, "-before=2025-12-31")
				require.ErrorContains(t, err, "nothing is deleted")
			}
			require.Equal(t, 8, left())

			var stdout, stderr strings.Builder
			require.NoError(t, run(t.Context(), []string{"prune", source, "-before=2025-12-31 23:30"}, strings.NewReader(" Y\r\n"), &stdout, &stderr))
			assert.Regexp(t, `^This deletes the events from 2025-11-30 to 2025-12-01 \(UTC\) in .*(usage.sqlite|-usage-dsn), for good: 5 at most`, stderr.String())
			assert.Equal(t, "Events deleted: 5\n", stdout.String())
			assert.Equal(t, 3, left())
			assert.Equal(t, want, invoice())
			for since, warned := range map[string]bool{"2025-12-01": true, "2025-12-02": false} {
				stderr.Reset()
				require.NoError(t, run(t.Context(), []string{"export", source, "-since", since}, nil, io.Discard, &stderr))
				assert.Equal(t, warned, strings.Contains(stderr.String(), "pruned"), since)
			}

			assert.Contains(t, mustRun(t, "prune", source, "-before=2025-12-31"), "no event before 2025-12-31")
			assert.Equal(t, "Events deleted: 3\n", mustRun(t, "prune", source, "-keep=7d", "-yes"))
			assert.Equal(t, "The sums are rebuilt.\n", mustRun(t, "rebuild", source))
			assert.Equal(t, want, invoice())
			_, err := admin(t, "report", source, "-by=end_user")
			assert.ErrorIs(t, err, usagestore.ErrPruned)
		})
	}
}

func TestAnInterruptEndsTheQuestion(t *testing.T) {
	source := fill(t, "SQLite", december)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	err := run(ctx, []string{"prune", source, "-keep=7"}, silent, io.Discard, writerFunc(func(p []byte) (int, error) {
		if strings.Contains(string(p), "[y/N]") {
			interrupt()
		}
		return len(p), nil
	}))
	assert.ErrorContains(t, err, "nothing is deleted")
}
