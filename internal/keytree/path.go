package keytree

import "iter"

// Path yields every root that key is under, from the empty one down to key itself.
func Path(key string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !yield("") {
			return
		}
		for i := 1; i <= len(key); i++ {
			if (i == len(key) || key[i] == '/') && !yield(key[:i]) {
				return
			}
		}
	}
}
