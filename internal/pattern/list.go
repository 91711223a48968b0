package pattern

import (
	"encoding/binary"
	"iter"
)

// List is an immutable list of names and patterns. Two lists are == if they have
// the same entries in the same order. The zero value is empty.
type List struct {
	// packed holds, for each entry, its signature, its length and its text.
	packed string
}

const (
	signatureSize = 8
	headerSize    = signatureSize + 4
)

// NewList returns the list of the entries that are not empty.
func NewList(entries ...string) List {
	var packed []byte
	for _, entry := range entries {
		if entry != "" {
			packed = binary.LittleEndian.AppendUint64(packed, signature(entry))
			packed = binary.LittleEndian.AppendUint32(packed, uint32(len(entry))) //nolint:gosec // no name has 4 GB
			packed = append(packed, entry...)
		}
	}
	return List{string(packed)}
}

// signature is a Bloom filter of the pairs of adjacent bytes in text, apart from
// those with a *. An entry can match a name only if the name has all of its bits.
func signature(text string) (bits uint64) {
	const goldenRatio = 0x9e3779b1 // Fibonacci hashing, to 6 bits
	for i := 1; i < len(text); i++ {
		if a, b := text[i-1], text[i]; a != '*' && b != '*' {
			bits |= 1 << ((uint32(a)<<8 | uint32(b)) * goldenRatio >> 26)
		}
	}
	return bits
}

// cutEntry returns the first entry of packed, and the entries after it.
func cutEntry(packed string) (entry, rest string) {
	end := headerSize + int(binary.LittleEndian.Uint32([]byte(packed[signatureSize:headerSize])))
	return packed[headerSize:end], packed[end:]
}

// All yields the entries in their order.
func (l List) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := l.packed; rest != ""; {
			var entry string
			entry, rest = cutEntry(rest)
			if !yield(entry) {
				return
			}
		}
	}
}

// Match reports whether [Match] holds for one of the entries. It does not allocate.
func (l List) Match(name string) bool {
	absent := ^signature(name)
	for rest := l.packed; rest != ""; {
		required := binary.LittleEndian.Uint64([]byte(rest[:signatureSize]))
		var entry string
		entry, rest = cutEntry(rest)
		if required&absent == 0 && Match(entry, name) {
			return true
		}
	}
	return false
}
