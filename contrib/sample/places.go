package sample

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

// places is a fixed number of labels, which are shared out among key ids and never given back.
type places struct {
	free  int
	seed  maphash.Seed
	taken map[uint64]int // by the hash of the key id
}

func newPlaces(n int) places {
	return places{free: n, seed: maphash.MakeSeed(), taken: map[uint64]int{}}
}

// take gives a place to a key id that has fewer than are free.
func (p *places) take(keyID string) bool {
	owner := maphash.String(p.seed, keyID)
	if p.taken[owner] >= p.free {
		return false
	}
	p.taken[owner]++
	p.free--
	return true
}

// model is a requested model that has a label, and the first few models that answered for it.
type model struct {
	name     string
	versions [maxVersions]atomic.Pointer[string]
}

// version returns the label of a model that has answered.
func (m *model) version(name string) string {
	for i := range m.versions {
		slot := &m.versions[i]
		if slot.Load() == nil {
			if !isFit(name) {
				break
			}
			slot.CompareAndSwap(nil, new(strings.Clone(name)))
		}
		if label := *slot.Load(); label == name {
			return label
		}
	}
	return Other
}
