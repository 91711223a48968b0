package jsonstream

import "strings"

// Paths is a tree of the places in a document that are of interest. F names them;
// its zero value names none.
type Paths[F comparable] struct {
	field    F
	members  []member[F]
	elements *Paths[F]
}

type member[F comparable] struct {
	name string
	node *Paths[F]
}

// Compile builds the tree of paths such as "choices[].delta.content".
func Compile[F comparable](fields map[string]F) *Paths[F] {
	root := &Paths[F]{}
	for path, field := range fields {
		node := root
		for step := range strings.SplitSeq(path, ".") {
			name, isList := strings.CutSuffix(step, "[]")
			next := node.member([]byte(name))
			if next == nil {
				next = &Paths[F]{}
				node.members = append(node.members, member[F]{name, next})
			}
			if node = next; isList {
				if node.elements == nil {
					node.elements = &Paths[F]{}
				}
				node = node.elements
			}
		}
		node.field = field
	}
	return root
}

func (p *Paths[F]) member(name []byte) *Paths[F] {
	for i := range p.members {
		if p.members[i].name == string(name) {
			return p.members[i].node
		}
	}
	return nil
}
