package sqlite

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore/internal/database"
)

func TestEveryConnectionWritesInWALModeWithFullSync(t *testing.T) {
	w, err := NewWriter(Config{Path: filepath.Join(t.TempDir(), "usage.sqlite"), Timeout: 5 * time.Second})
	require.NoError(t, err)
	defer w.Close()

	for range 2 {
		for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "busy_timeout": "5000"} {
			var got string
			require.NoError(t, w.db.QueryRow("PRAGMA "+pragma).Scan(&got))
			assert.Equal(t, want, got, pragma)
		}
		assert.NotNil(t, w.opened.Load().wal.info, "the WAL is watched too")
		w.Disconnect()
	}
}

func TestAReaderCreatesNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "usage.sqlite")
	reader, err := NewReader(Config{Path: path, Timeout: time.Second})
	require.NoError(t, err)
	defer reader.Close()
	require.ErrorContains(t, reader.Snapshot(t.Context(), func(database.Session) error { return nil }), path)
	assert.NoFileExists(t, path)
}
