// Package bench_test measures tollgate through its public API, each piece of work
// beside a baseline, and prints the rows of docs/performance.md. Run it with
// "make bench".
package bench_test

import (
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollgate/tollgate/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

// seconds is finer than a time.Duration.
type seconds = float64

// interleave alternates between the measures, so that noise hits all alike, and
// returns the median of each. The first round only warms up.
func interleave(rounds int, measures ...func() seconds) []seconds {
	samples := make([][]seconds, len(measures))
	for round := range rounds + 1 {
		for i := range measures {
			i = (i + round) % len(measures)
			runtime.GC()
			if sample := measures[i](); round > 0 {
				samples[i] = append(samples[i], sample)
			}
		}
	}
	medians := make([]seconds, len(measures))
	for i := range samples {
		medians[i] = quantile(samples[i], 0.5)
	}
	return medians
}

func quantile(samples []seconds, q float64) seconds {
	slices.Sort(samples)
	return samples[int(q*float64(len(samples)))]
}

// perOp runs operations 0 to n-1 on some goroutines, and returns the time for one.
func perOp(n, callers int, op func(i int)) seconds {
	var next atomic.Int64
	var running sync.WaitGroup
	step := max(n/callers/100, 1)
	began := time.Now()
	for range callers {
		running.Go(func() {
			for {
				end := int(next.Add(int64(step)))
				if end-step >= n {
					return
				}
				for i := end - step; i < min(end, n); i++ {
					op(i)
				}
			}
		})
	}
	running.Wait()
	return time.Since(began).Seconds() / float64(n)
}

func timed(work func()) seconds {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

// compare prints how many times as fast as the baseline tollgate is.
func compare(work, baseline string, target float64, ours, theirs seconds) {
	row(work, duration(ours), baseline+": "+duration(theirs), fmt.Sprintf("%.2fx", theirs/ours), fmt.Sprintf("%.2gx", target), theirs/ours >= target)
}

// atMost prints how many times as long as the baseline tollgate takes.
func atMost(work, baseline string, target float64, ours, theirs seconds) {
	row(work, duration(ours), baseline+": "+duration(theirs), fmt.Sprintf("%.2fx the time", ours/theirs), fmt.Sprintf("≤ %gx", target), ours/theirs <= target)
}

func row(work, ours, baseline, ratio, target string, met bool) {
	if !met {
		target += " **missed**"
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", work, ours, baseline, ratio, target)
}

func duration(s seconds) string {
	for _, unit := range []struct {
		name string
		size seconds
	}{{"s", 1}, {"ms", 1e-3}, {"µs", 1e-6}} {
		if s >= unit.size*0.9995 {
			return fmt.Sprintf("%.3g %s", s/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%.3g ns", s*1e9)
}

// liveHeap returns the bytes that a collection cannot free.
func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// must and check end the run on an error, from any goroutine.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
