package pg

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDefaultsArePerls(t *testing.T) {
	config, err := Config{DSN: "host=db", Relation: "tokens", Listen: "tokens"}.resolve()
	require.NoError(t, err)
	assert.Equal(t, Columns{Hash: "token_hash", Model: "model", Provider: "provider", Expires: "expires_at"}, config.Columns)
	assert.Equal(t, 3*time.Second, config.ConnectTimeout)
	assert.Equal(t, 10*time.Second, config.QueryTimeout)
}
