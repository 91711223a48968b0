package loss_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/loss"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

func report(l *loss.Reporter, n int) {
	for i := range n {
		r := record.New(&usagestore.Event{RequestID: fmt.Sprint("r", i)})
		r.Err = errors.New("down")
		l.Report([]*record.Record{r})
		synctest.Wait()
	}
}

func TestDrainWaitsForASlowCallbackThatGetsSomewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testserver.Log
		calls := 0
		l := loss.NewReporter(func(usagestore.Event, error) { time.Sleep(900 * time.Millisecond); calls++ }, 1000, log.Logger())
		report(l, 200)
		require.NoError(t, l.Drain(t.Context()))
		assert.Equal(t, 200, calls)
		assert.Empty(t, log.String())
	})
}

func TestAStuckCallbackCostsOneGoroutineAndABoundedQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testserver.Log
		release, calls := make(chan struct{}), 0
		l := loss.NewReporter(func(usagestore.Event, error) { calls++; <-release }, 10, log.Logger())
		report(l, 999)
		assert.Equal(t, 1, calls)
		assert.Equal(t, 988, log.Count("too many are waiting"))

		for range 2 {
			require.ErrorContains(t, l.Drain(t.Context()), "10 lost usage events are still waiting")
			assert.Equal(t, 10, log.Count("still waiting for OnLost"))
		}
		close(release)
		require.NoError(t, l.Drain(t.Context()))
		assert.Equal(t, 11, calls)
	})
}
