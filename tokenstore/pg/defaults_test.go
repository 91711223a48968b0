package pg

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDefaults(t *testing.T) {
	config, err := Config{DSN: "host=db"}.resolve()
	require.NoError(t, err)
	assert.Equal(t, Columns{Hash: "token_hash", Model: "model", Provider: "provider", Expires: "expires_at"}, config.Columns)
	assert.Equal(t, "token_auth token_auth", config.Relation+" "+config.Listen)
	assert.Equal(t, 3*time.Second, config.ConnectTimeout)
	assert.Equal(t, 10*time.Second, config.QueryTimeout)
}
