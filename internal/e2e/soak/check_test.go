//go:build linux

package soak_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

func checkUsage(t *testing.T, seen []observation, db testserver.Database) {
	t.Helper()
	type row struct {
		RequestID     string
		Input, Output int64
		Exact         bool
	}
	result, _ := db.Connect(t).Query(t.Context(), `SELECT request_id, input_tokens, output_tokens, error_type = '' FROM usage_events`)
	rows, err := pgx.CollectRows(result, pgx.RowToStructByPos[row])
	require.NoError(t, err)

	var whole, missing, repeated int
	byID, bySerial := map[string]row{}, map[int64]bool{}
	for _, r := range rows {
		if _, again := byID[r.RequestID]; again || r.Exact && bySerial[r.Input] {
			repeated++
		}
		byID[r.RequestID], bySerial[r.Input] = r, bySerial[r.Input] || r.Exact
	}
	for _, o := range seen {
		if o.whole {
			if whole++; byID[o.requestID] != (row{o.requestID, o.serial, outputTokens(o.serial), true}) {
				missing++
			}
		}
	}
	t.Logf("%d whole answers, %d rows", whole, len(rows))
	assert.Positive(t, whole)
	assert.Zero(t, missing, "whole answers without their right row")
	assert.Zero(t, repeated, "requests with two rows")
}
