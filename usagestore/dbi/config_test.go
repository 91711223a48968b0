package dbi

import (
	"testing"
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

// StopFolds ends the background work on the rollups, for the tests outside the package.
func (s *Store) StopFolds() { s.rollups.Close() }
