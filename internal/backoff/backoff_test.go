package backoff_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/internal/backoff"
)

func TestWaitsDoubleUpToMaxAndStartOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := backoff.Backoff{Max: 30 * time.Second}
		assert.Zero(t, b.Remaining())
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
			assert.Equal(t, seconds*time.Second, b.Fail())
			time.Sleep(seconds*time.Second - 1)
			assert.Equal(t, time.Nanosecond, b.Remaining())
		}
		b.Reset()
		assert.Zero(t, b.Remaining())
		assert.Equal(t, time.Second, b.Fail())
	})
}

func TestJitteredWaitsVaryAndCountFromTheStartOfTheAttempt(t *testing.T) {
	for lastAttempt, longest := range map[time.Duration]time.Duration{
		0: time.Second, 400 * time.Millisecond: 600 * time.Millisecond, time.Minute: 100 * time.Millisecond,
	} {
		waits := map[time.Duration]bool{}
		for range 100 {
			wait := backoff.Jittered(time.Second, lastAttempt)
			assert.True(t, longest/2 <= wait && wait <= longest, "%v after an attempt of %v", wait, lastAttempt)
			waits[wait] = true
		}
		assert.Greater(t, len(waits), 50)
	}
}
