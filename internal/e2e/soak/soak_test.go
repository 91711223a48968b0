//go:build linux

// Package soak_test runs three real proxies on a replicated PostgreSQL, breaks
// everything that can break, and then compares what clients saw, and what the upstream
// produced, with the table, and the table with the limits.
package soak_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tollgate/tollgate/internal/testserver"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the faults; 0 picks one")
	duration = flag.Duration("duration", 0, "how long to go on after each fault has come once")
)

func TestSoak(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Log("seed", *seed)
	random := rand.New(rand.NewPCG(*seed, 0))
	f := newFleet(t)
	traffic := &traffic{fleet: f}

	run := func(while func()) {
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { traffic.manageTokens(ctx) })
		running.Go(func() { traffic.sendRequests(ctx, rand.New(rand.NewPCG(*seed, 1))) })
		running.Go(func() { traffic.sendLimitedRequests(ctx, rand.New(rand.NewPCG(*seed, 2))) })
		defer running.Wait()
		defer stop()
		while()
	}

	traffic.sendUnheldRequests()
	run(func() { time.Sleep(2 * time.Second) })
	f.awaitCalm()
	before := f.resources()

	run(func() {
		round := func() {
			for _, i := range random.Perm(len(faults)) {
				f.inflict(faults[i], random)
			}
		}
		half := time.Now().Add(*duration / 2)
		for round(); time.Now().Before(half); {
			round()
		}
		f.inflict(failover, random)
		for end := time.Now().Add(*duration / 2); time.Now().Before(end); {
			round()
		}
		time.Sleep(time.Second)
		testserver.Await(t, "a budget has been spent", traffic.hasSpentABudget)
	})
	f.awaitCalm()

	checkTokens(t, traffic.seen)
	rows := readRows(t, f.primary.Load().Database("postgres"))
	checkAnswers(t, traffic.seen, rows)
	f.upstream.Close() // which waits until all its work is on record
	checkWork(t, traffic.seen, f.model.served, f.stops, rows)
	f.checkLimits(traffic.seen, rows)
	f.checkResources(before)
}
