package jsonstream

import "strings"

// Paths is a tree of the places in a document that are of interest. F says what each
// place means.
type Paths[F any] struct {
	field    F
	hasField bool
	elements *Paths[F]
	// members is a hash table with linear probing, at most half full. On the short keys of
	// a stream's every chunk it is several times as fast as a map.
	members []member[F]
}

type member[F any] struct {
	name string
	node *Paths[F] // nil in an empty slot
}

// Compile builds the tree of paths such as "choices[].delta.content".
func Compile[F any](fields map[string]F) *Paths[F] {
	root := &Paths[F]{}
	for path, field := range fields {
		node := root
		for step := range strings.SplitSeq(path, ".") {
			name, isList := strings.CutSuffix(step, "[]")
			node = node.add(name)
			if isList && node.elements == nil {
				node.elements = &Paths[F]{}
			}
			if isList {
				node = node.elements
			}
		}
		node.field, node.hasField = field, true
	}
	return root
}

// add returns the member of that name, and creates it if need be.
func (p *Paths[F]) add(name string) *Paths[F] {
	if node := p.member([]byte(name)); node != nil {
		return node
	}
	all := []member[F]{{name, &Paths[F]{}}}
	for _, m := range p.members {
		if m.node != nil {
			all = append(all, m)
		}
	}
	size := 4
	for size < 3*len(all) {
		size *= 2
	}
	p.members = make([]member[F], size)
	for _, m := range all {
		*p.slot([]byte(m.name)) = m
	}
	return all[0].node
}

func (p *Paths[F]) member(name []byte) *Paths[F] {
	if len(p.members) == 0 || len(name) == 0 {
		return nil
	}
	return p.slot(name).node
}

// slot returns the slot that has name, or else the empty one where it belongs.
func (p *Paths[F]) slot(name []byte) *member[F] {
	for i := len(name)*31 + int(name[0])*7 + int(name[len(name)-1]); ; i++ {
		if m := &p.members[i&(len(p.members)-1)]; m.node == nil || m.name == string(name) {
			return m
		}
	}
}
