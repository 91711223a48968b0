//go:build linux

package soak_test

import (
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/internal/testserver"
)

// A slow machine cannot stretch the promise: a request is timed from before it is
// sent, and a revocation from after its commit. The margin is for the clocks.
const promise = 3*time.Second + 50*time.Millisecond

func checkTokens(t *testing.T, seen []observation) {
	t.Helper()
	var worst time.Duration
	var late, wronged, tested int
	statuses := map[int]int{}
	for _, o := range seen {
		statuses[o.status]++
		if revoked := o.token.revoked; !revoked.IsZero() {
			delay := o.began.Sub(revoked)
			if delay > promise {
				tested++
			}
			if o.requestID != "" { // it passed the authorizer
				if worst = max(worst, delay); delay > promise {
					late++
				}
			}
		}
		if o.status == http.StatusUnauthorized && (o.token.revoking.IsZero() || o.ended.Before(o.token.revoking)) {
			wronged++
		}
	}
	t.Logf("%d requests, by status %v; the latest admission came %v after its token's revocation", len(seen), statuses, worst)
	assert.Positive(t, tested)
	assert.Zero(t, late, "requests admitted more than 3 s after the revocation")
	assert.Zero(t, wronged, "valid tokens that got 401")
}

type row struct {
	Serial        int64
	RequestID     string
	Input, Output int64
	OK, Exact     bool
	Cost          float64
	CreatedAt     time.Time
}

// readRows returns the table by serial, and checks that no request has two rows.
func readRows(t *testing.T, db testserver.Database) map[int64]row {
	t.Helper()
	result, _ := db.Connect(t).Query(t.Context(), `SELECT end_user::bigint, request_id, input_tokens, output_tokens, ok, error_type = '',
		cost_total_usd::float8, created_at::timestamptz FROM usage_events`)
	all, err := pgx.CollectRows(result, pgx.RowToStructByPos[row])
	require.NoError(t, err)
	rows := map[int64]row{}
	for _, r := range all {
		rows[r.Serial] = r
	}
	assert.Zero(t, len(all)-len(rows), "requests with two rows")
	return rows
}

func checkAnswers(t *testing.T, seen []observation, rows map[int64]row) {
	t.Helper()
	var whole, missing int
	for _, o := range seen {
		if !o.whole {
			continue
		}
		whole++
		if r := rows[o.serial]; r != (row{o.serial, o.requestID, inputTokens(o.serial), outputTokens(o.serial), true, true, r.Cost, r.CreatedAt}) {
			missing++
		}
	}
	t.Logf("%d whole answers, %d rows", whole, len(rows))
	assert.Positive(t, whole)
	assert.Zero(t, missing, "whole answers without their right row")
}

// checkWork holds the table against what the upstream has produced.
func checkWork(t *testing.T, seen []observation, served map[int64]*work, stops map[*program.Proxy]stop, rows map[int64]row) {
	t.Helper()
	var free, tooYoung, wrong int
	var produced, billed int64
	cutOff := map[os.Signal]int{}
	for _, o := range seen {
		w, by := served[o.serial], stops[o.proxy]
		if w == nil {
			continue
		}
		r, hasRow := rows[o.serial]
		produced, billed = produced+w.tokens, billed+r.Output

		switch {
		case !hasRow && by.signal == os.Kill && w.began.After(by.billedUntil):
			tooYoung++
		case !hasRow:
			free++
		case r.Exact:
			if r.Output != outputTokens(o.serial) {
				wrong++
			}
		default:
			cutOff[by.signal]++
			due, _ := slices.BinarySearchFunc(o.arrivals, by.billedUntil, time.Time.Compare) // the tokens that its client had by then
			if r.OK || by.signal == nil || r.Output > max(w.tokens, 1) || r.Output < int64(due) {
				wrong++
			}
		}
	}
	t.Logf("the upstream produced %d tokens and the table has %d; %d requests were billed after a kill and %d at a shutdown; %d had just begun at a kill, and have no row",
		produced, billed, cutOff[os.Kill], cutOff[syscall.SIGTERM], tooYoung)
	assert.Positive(t, cutOff[os.Kill])
	assert.Positive(t, cutOff[syscall.SIGTERM])
	assert.Zero(t, free, "requests that the upstream served, and that have no row")
	assert.Zero(t, wrong, "rows that are not what the upstream produced")
}
