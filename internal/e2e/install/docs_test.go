package install_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/e2e/program"
)

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// A snippet compiles because it is part of a test. The README's program is run by
// TestInstalledFromOutside.
func TestEverySnippetIsCodeThatRuns(t *testing.T) {
	var tests strings.Builder
	require.NoError(t, filepath.WalkDir(program.Root(), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			tests.WriteString(squeeze(read(t, path)))
		}
		return err
	}))

	pages, _ := filepath.Glob(filepath.Join(program.Root(), "docs", "*.md"))
	snippets := 0
	for _, page := range pages {
		for _, block := range goBlock.FindAllStringSubmatch(read(t, page), -1) {
			snippets++
			assert.True(t, strings.Contains(tests.String(), squeeze(block[1])), "%s:\n%s", page, block[1]) //nolint:testifylint // would print every test
		}
	}
	assert.Positive(t, snippets)
}
