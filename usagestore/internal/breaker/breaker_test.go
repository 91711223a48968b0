package breaker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/breaker"
	"github.com/tollgate/tollgate/usagestore/internal/database"
)

func newBreaker() *breaker.Breaker { return breaker.New(func(_, _ breaker.State) {}) }

func TestTheBackoffDoublesUpToAMinuteAndASuccessClearsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, refused := newBreaker(), database.Error{Class: database.ConnectFailed, Text: "refused"}
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			_ = b.Fail(breaker.Write, refused)
			_ = b.Fail(breaker.Read, refused) // at the same time
			time.Sleep(seconds*time.Second - 100*time.Millisecond)
			assert.EqualError(t, b.AllowTrial(), "usage database unreachable (next connect attempt in 0.1s): refused")
			time.Sleep(100 * time.Millisecond)
			assert.NoError(t, b.AllowTrial())
			assert.ErrorIs(t, b.Allow(), usagestore.ErrUnavailable, "live writes wait for the probe")
		}
		b.Succeed(breaker.Probe)
		assert.NoError(t, b.Allow())
		assert.Nil(t, b.State().Cause)
		assert.ErrorContains(t, b.Fail(breaker.Write, refused), "in 1.0s")
	})
}

func TestOnlyAWriteEndsAnOutageThatAWriteFound(t *testing.T) {
	b := newBreaker()
	_ = b.Fail(breaker.Write, database.Error{Class: database.Transient, Text: "read-only", OutcomeUnknown: true})
	b.Succeed(breaker.Read)
	require.Error(t, b.Allow())
	require.NotErrorIs(t, b.Allow(), usagestore.ErrOutcomeUnknown)

	b.Succeed(breaker.Probe)
	require.NoError(t, b.Allow(), "it is half-open")
	assert.NotNil(t, b.State().Cause)
	b.Succeed(breaker.Write)
	assert.Nil(t, b.State().Cause)
}

func TestAMissingTableIsAnOutageInWhichWritesKeepTrying(t *testing.T) {
	b := newBreaker()
	require.EqualError(t, b.Fail(breaker.Write, database.Error{Class: database.TableUnusable, Text: "no table"}), "no table")
	assert.NoError(t, b.Allow())
	assert.NoError(t, b.AllowTrial())
	assert.NotNil(t, b.State().Cause)
}
