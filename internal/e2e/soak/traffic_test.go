//go:build linux

package soak_test

import (
	"bufio"
	"cmp"
	"context"
	crand "crypto/rand"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tollgate/tollgate/internal/e2e/program"
	"github.com/tollgate/tollgate/tokenstore"
)

// token is valid for certain until revoking, and revoked for certain from revoked on.
// It is used only once its issue is committed.
type token struct {
	text              string
	revoking, revoked time.Time
}

// observation is one request, as its client saw it. The upstream reports the serial
// as the prompt's tokens, which ties rows to requests without trusting the proxy. An
// estimated row has it as its end user.
type observation struct {
	serial       int64
	token        *token
	maxTokens    int // zero: enough for any answer
	proxy        *program.Proxy
	began, ended time.Time
	status       int // zero: no answer
	requestID    string
	whole        bool
	arrivals     []time.Time // of each token of a stream
}

type traffic struct {
	*fleet
	serial, limited, unheld int64 // how many of each kind have been sent

	mu     sync.Mutex
	tokens []*token
	seen   []observation
}

// A token is issued every issueEvery. The newest few are valid, and clients go on
// trying those that were revoked in the last eight seconds.
const (
	issueEvery  = 250 * time.Millisecond
	validTokens = 8
	triedTokens = validTokens + 32
)

func (tr *traffic) manageTokens(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(issueEvery) {
		issued := &token{text: crand.Text()}
		if !tr.commit(ctx, `INSERT INTO access_tokens VALUES ('%s', 'm', 'p', 'k', now() + '1 day') ON CONFLICT DO NOTHING`, issued) {
			return
		}
		tr.mu.Lock()
		tr.tokens = append(tr.tokens, issued)
		tr.mu.Unlock()

		if oldest := len(tr.tokens) - 1 - validTokens; oldest >= 0 {
			doomed := tr.tokens[oldest]
			doomed.revoking = time.Now()
			if tr.commit(ctx, `DELETE FROM access_tokens WHERE token_hash = '%s'`, doomed) {
				doomed.revoked = time.Now()
			}
		}
	}
}

// commit repeats a statement until the primary and its standby have it.
func (tr *traffic) commit(ctx context.Context, statement string, t *token) bool {
	script := "BEGIN READ WRITE; " + fmt.Sprintf(statement, tokenstore.HashToken(t.text).Hex()) +
		"; SELECT pg_logical_emit_message(true, 'soak', ''); COMMIT"
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if conn, err := pgconn.Connect(ctx, tr.primary.Load().Database("postgres").DSN()); err == nil {
			err = conn.Exec(ctx, script).Close()
			if _ = conn.Close(ctx); err == nil {
				return true
			}
		}
	}
	return false
}

// sendRequests does not wait for answers, so a proxy that hangs still gets requests.
func (tr *traffic) sendRequests(ctx context.Context, random *rand.Rand) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		tr.mu.Lock()
		tokens := tr.tokens
		tr.mu.Unlock()
		if len(tokens) == 0 {
			continue
		}
		back := random.IntN(min(len(tokens), []int{validTokens, triedTokens}[random.IntN(2)]))
		tr.serial++
		seen := observation{serial: tr.serial, token: tokens[len(tokens)-1-back]}
		seen.proxy = tr.nodes[random.IntN(len(tr.nodes))].proxy.Load()
		streams := random.IntN(2) == 0
		clients.Go(func() { tr.observe(seen, streams) })
	}
}

func (tr *traffic) observe(seen observation, streams bool) {
	seen.began = time.Now()
	tr.send(&seen, streams)
	seen.ended = time.Now()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.seen = append(tr.seen, seen)
}

func (tr *traffic) send(seen *observation, streams bool) {
	url := seen.proxy.URL
	body := fmt.Sprintf(`{"model":"m","seed":%d,"user":"%[1]d","stream":%t,"max_tokens":%d}`, seen.serial, streams, cmp.Or(seen.maxTokens, longTokens))
	r, _ := http.NewRequest(http.MethodPost, url+"/v1/chat/completions", strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+seen.token.text)
	r.Header.Set(viaHeader, url)
	response, err := tr.client.Do(r)
	if err != nil {
		return
	}
	defer response.Body.Close()
	seen.status, seen.requestID = response.StatusCode, response.Header.Get("X-Request-Id")
	// As for an SDK, the content decides, and not how the connection ends.
	var answer []byte
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		answer = append(answer, lines.Bytes()...)
		if lines.Text() == tokenLine {
			seen.arrivals = append(seen.arrivals, time.Now())
		}
	}
	seen.whole = seen.status == http.StatusOK && (json.Valid(answer) || strings.Contains(string(answer), "data: [DONE]"))
}
