package dbi

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDefaults(t *testing.T) {
	config, err := Config{Path: "usage.sqlite"}.resolve()
	require.NoError(t, err)
	assert.Equal(t, 5*time.Second, config.WriteTimeout)
	assert.Equal(t, 50_000, config.MaxQueued)
}

func TestTheBackoffDoublesUpToAMinuteAndASuccessClearsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, refused := newOutage(), &failure{text: "refused", final: true}
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			o.fail(refused, writing)
			o.fail(refused, reading) // at the same time
			time.Sleep(seconds*time.Second - 100*time.Millisecond)
			assert.EqualError(t, o.backingOff().err(), "usage database unreachable (next connect attempt in 0.1s): refused")
			time.Sleep(100 * time.Millisecond)
			assert.Nil(t, o.backingOff())
			assert.NotNil(t, o.down(), "live writes wait for the probe")
		}
		o.succeed(probing)
		assert.Nil(t, o.down())
		f, began := o.fail(refused, writing)
		assert.True(t, began)
		assert.Contains(t, f.text, "in 1.0s")
	})
}
