package keytree_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/internal/keytree"
)

func TestPathHasEachRootOnce(t *testing.T) {
	for _, key := range []string{"", "a", "/", "/a", "a/", "a//b", "acme/search/alice"} {
		var roots []string
		for end := range len(key) + 1 {
			if keytree.Under(key, key[:end]) {
				roots = append(roots, key[:end])
			}
		}
		assert.Equal(t, roots, slices.Collect(keytree.Path(key)), "%q", key)
	}
}
