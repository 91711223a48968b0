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
