package keytree_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/internal/keytree"
)

func TestUnderAndBelowAgree(t *testing.T) {
	from, to := keytree.Below("acme")
	for key, want := range map[string]bool{
		"acme": true, "acme/": true, "acme/a/b": true, "acme/\U0010FFFF": true,
		"": false, "acm": false, "acme2": false, "acme0": false, "acme-x": false, "ACME/a": false, "x/acme": false,
	} {
		assert.Equal(t, want, keytree.Under(key, "acme"), key)
		assert.Equal(t, want, key == "acme" || from <= key && key < to, key)
		assert.True(t, keytree.Under(key, ""), key)
	}
}

func TestCut(t *testing.T) {
	for segments, want := range []string{"", "a", "a/", "a//b", "a//b"} {
		assert.Equal(t, want, keytree.Cut("a//b", segments))
	}
	assert.Equal(t, 3, keytree.Depth("a//b"))
}
