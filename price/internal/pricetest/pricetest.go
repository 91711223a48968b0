// Package pricetest finds the public price lists for tests.
package pricetest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// PublicList returns the path of a file in the nearest shared/prices above the working
// directory. Without one it skips the test, or fails it if the variable CI is set.
func PublicList(t *testing.T, file string) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		path := filepath.Join(dir, "shared", "prices", file)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	require.Empty(t, os.Getenv("CI"), "shared/prices/%s is missing", file)
	t.Skipf("shared/prices/%s is missing", file)
	return ""
}
