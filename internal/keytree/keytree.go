// Package keytree reads key ids as paths: acme/search lies under acme, and acme2 does not.
package keytree

import "strings"

// Under reports whether key is root or lies below it. Every key is under the empty root.
func Under(key, root string) bool {
	rest, ok := strings.CutPrefix(key, root)
	return ok && (root == "" || rest == "" || rest[0] == '/')
}

// Depth returns the number of segments of key. The empty key has one.
func Depth(key string) int { return strings.Count(key, "/") + 1 }

// Cut returns the first segments of key, or all of it if it has no more.
func Cut(key string, segments int) string {
	if segments <= 0 {
		return ""
	}
	for i := range len(key) {
		if key[i] != '/' {
			continue
		}
		if segments--; segments == 0 {
			return key[:i]
		}
	}
	return key
}

// Below returns the bounds of the keys that lie below root: byte by byte, from <= key < to.
func Below(root string) (from, to string) {
	return root + "/", root + "0" // "0" is the byte after "/"
}
