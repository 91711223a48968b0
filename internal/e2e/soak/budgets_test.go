//go:build linux

package soak_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// Some of the traffic is under limits. One team after another asks for twice what its budget
// allows, so that every fault meets a limit that is about to run out.

const (
	// limitedTokens is the output of each such request. The prices make a token a tenth of a cent.
	limitedTokens = 20
	prices        = "m input=0 output=1000\n"
	requestCost   = limitedTokens / 1000.0

	requestsPerTeam = 60
	limitedEvery    = 20 * time.Millisecond

	// steadyKey is always in use, under a budget for each minute.
	steadyKey = "teams/steady"
	// unheldKey has a budget, and an upstream that ignores its caps, so its holds cover nothing.
	unheldKey = "unheld"
)

var members = [...]string{"money", "tokens", "requests", "plain"}

func teamKey(team int) string { return fmt.Sprint("teams/", team) }

// setLimits is called before any proxy starts, since a request that is admitted before a limit is
// known takes no hold. The token of each key is its key id.
func (f *fleet) setLimits() {
	f.teams = int((*duration + time.Minute) / (requestsPerTeam * limitedEvery))
	keys := []string{steadyKey, unheldKey}
	f.limits = []limit.Limit{
		{KeyID: "teams", Unit: limit.USD, Max: 1e6, Per: limit.Ever},
		{KeyID: steadyKey, Unit: limit.USD, Max: 50 * requestCost, Per: limit.Minute},
		{KeyID: unheldKey, Unit: limit.USD, Max: 3 * requestCost, Per: limit.Ever},
	}
	for team := range f.teams {
		key := teamKey(team)
		for _, member := range members {
			keys = append(keys, key+"/"+member)
		}
		f.limits = append(f.limits,
			limit.Limit{KeyID: key, Unit: limit.USD, Max: 25.5 * requestCost, Per: limit.Ever},
			limit.Limit{KeyID: key + "/money", Unit: limit.USD, Max: 4 * requestCost, Per: limit.Ever},
			limit.Limit{KeyID: key + "/tokens", Unit: limit.Tokens, Max: 250, Per: limit.Ever},
			limit.Limit{KeyID: key + "/requests", Unit: limit.Requests, Max: 5, Per: limit.Ever})
	}

	db, quiet := f.primary.Load().Database("postgres"), slog.New(slog.DiscardHandler)
	var rows []string
	for _, key := range keys {
		rows = append(rows, fmt.Sprintf("('%s', 'm', 'p', '%s', now() + '1 day')", tokenstore.HashToken(key).Hex(), key))
	}
	db.Exec(f, "INSERT INTO access_tokens VALUES "+strings.Join(rows, ", "))

	store, err := dbi.New(dbi.Config{DSN: db.DSN(), Logger: quiet})
	require.NoError(f, err)
	defer store.Close(f.Context())
	testserver.Await(f, "the tables are there", func() bool { return store.Prepare(f.Context()) == nil })
	limiter, err := limit.New(limit.Config{Ledger: ledger.New(store), Logger: quiet})
	require.NoError(f, err)
	defer limiter.Close(f.Context())
	for _, l := range f.limits {
		testserver.Await(f, "a limit is set", func() bool { return limiter.Set(f.Context(), l) == nil })
	}
}

// sendLimitedRequests goes by its count, and not by the time, so a slow machine asks as much of
// each team.
func (tr *traffic) sendLimitedRequests(ctx context.Context, random *rand.Rand) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for ; ctx.Err() == nil; time.Sleep(limitedEvery) {
		tr.limited++
		key := teamKey(int(tr.limited/requestsPerTeam)%tr.teams) + "/" + members[random.IntN(len(members))]
		if random.IntN(8) == 0 {
			key = steadyKey
		}
		// The caps are exact, generous, and too large to fit.
		maxTokens := [...]int{limitedTokens, limitedTokens, limitedTokens, 3 * limitedTokens, 100_000}[random.IntN(5)]
		seen := observation{serial: firstLimited + tr.limited, token: &token{text: key}, maxTokens: maxTokens}
		seen.proxy = tr.nodes[random.IntN(len(tr.nodes))].proxy.Load()
		streams := random.IntN(4) > 0
		clients.Go(func() { tr.observe(seen, streams) })
	}
}

// hasSpentABudget reports whether the traffic has got as far as a 402.
func (tr *traffic) hasSpentABudget() bool {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.ContainsFunc(tr.seen, func(o observation) bool { return o.status == http.StatusPaymentRequired })
}

// sendUnheldRequests has ten requests under way at once, each of which holds one token.
func (tr *traffic) sendUnheldRequests() {
	var clients sync.WaitGroup
	defer clients.Wait()
	defer close(tr.model.gate)
	serial := int64(firstUnheld)
	testserver.Await(tr, "ten requests without holds are under way", func() bool {
		serial++
		seen, ended := observation{serial: serial, token: &token{text: unheldKey}, maxTokens: 1, proxy: tr.nodes[0].proxy.Load()}, make(chan struct{})
		clients.Go(func() {
			defer close(ended)
			tr.observe(seen, false)
		})
		select {
		case <-tr.model.atGate:
			tr.unheld++
		case <-ended: // it was refused, as on a machine too slow to reach the database
		}
		return tr.unheld == 10
	})
}
