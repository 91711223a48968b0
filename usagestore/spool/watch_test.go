//go:build linux || darwin

package spool_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWatchFollowsLinesThatAnotherReaderReplays(t *testing.T) {
	dir, path := newDir(t)
	require.NoError(t, dir.Append([]byte("one\ntwo\n")))
	gone := dir.Watch()
	assert.False(t, gone())

	reader := openDir(t, path).NewReader()
	_, err := reader.Next(1)
	require.NoError(t, err)
	require.NoError(t, reader.Consume())
	assert.Empty(t, drain(t, dir), "the other reader has the file")
	assert.False(t, gone())
	require.NoError(t, reader.Release())
	assert.False(t, gone())

	require.Equal(t, []string{"two"}, drain(t, dir))
	require.NoError(t, os.WriteFile(filepath.Join(path, "usage-spool-elsewhere-1.jsonl"), []byte("three\n"), 0o600))
	journal, err := dir.NewJournal()
	require.NoError(t, err)
	assert.True(t, gone(), "neither later lines nor those of other processes count")
	assert.NoError(t, journal.Discard())
}
