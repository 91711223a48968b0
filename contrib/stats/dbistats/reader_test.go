package dbistats

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestAStuckDiskHoldsNoScrapeUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		unstuck := make(chan struct{})
		r := &reader{stats: func() dbi.Stats {
			n := calls.Add(1)
			if n == 2 {
				<-unstuck
			}
			return dbi.Stats{Written: n}
		}}
		first := dbi.Stats{Written: 1}
		assert.Equal(t, snapshot{Stats: first}, r.read())

		began := time.Now()
		var scrapes sync.WaitGroup
		for range 20 {
			scrapes.Go(func() {
				for range 3 {
					assert.Equal(t, snapshot{Stats: first, stale: true}, r.read())
				}
			})
		}
		scrapes.Wait()
		assert.Equal(t, patience, time.Since(began), "later scrapes do not wait again")
		assert.EqualValues(t, 2, calls.Load())

		close(unstuck)
		synctest.Wait()
		assert.Equal(t, snapshot{Stats: dbi.Stats{Written: 3}}, r.read())
	})
}
