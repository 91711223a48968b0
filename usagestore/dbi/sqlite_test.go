package dbi

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSQLiteWritesInWALModeWithFullSync(t *testing.T) {
	store, err := New(Config{Path: filepath.Join(t.TempDir(), "usage.sqlite")})
	require.NoError(t, err)
	defer store.Close(t.Context())
	require.NoError(t, store.Prepare(t.Context()))

	for range 2 { // on the first connection, and on a later one
		for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "busy_timeout": "5000"} {
			var got string
			require.NoError(t, store.db.(*sqlite).writer.QueryRow("PRAGMA "+pragma).Scan(&got))
			assert.Equal(t, want, got, pragma)
		}
		require.NoError(t, store.Disconnect(t.Context()))
	}
}
