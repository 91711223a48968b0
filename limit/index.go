package limit

import (
	"slices"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// index has an account for each limit, and nothing for a key that has none.
type index struct {
	// byKey includes the accounts of deleted limits, while those are active.
	byKey map[string][]*account
	// loaded means that the ledger has told its rules once. version is theirs.
	loaded  bool
	version int64
	// limits counts the limits, and problems those of them that have one.
	limits, problems int
}

func (x *index) find(name protocol.Name) *account {
	for _, a := range x.byKey[name.KeyID] {
		if a.Name == name {
			return a
		}
	}
	return nil
}

// update applies changes to the rules, or with all, replaces them. It returns the rules whose
// problems are new.
func (x *index) update(changed []rule, removed []protocol.Name, all bool) (problems []rule) {
	if all {
		removed = x.without(changed)
	}
	for _, name := range removed {
		if a := x.find(name); a != nil && !a.deleted {
			x.count(a, -1)
			a.deleted = true
			x.dropIfUnused(a)
		}
	}
	for _, r := range changed {
		a := x.find(r.Name)
		if a == nil {
			a = &account{deleted: true}
			x.byKey[r.KeyID] = append(x.byKey[r.KeyID], a)
		}
		if r.problem != "" && r.problem != a.problem {
			problems = append(problems, r)
		}
		if !a.deleted {
			x.count(a, -1)
		}
		a.change(r)
		x.count(a, 1)
	}
	return problems
}

// without returns the names of the limits that are not among rules.
func (x *index) without(rules []rule) (names []protocol.Name) {
	kept := make(map[protocol.Name]bool, len(rules))
	for _, r := range rules {
		kept[r.Name] = true
	}
	for _, accounts := range x.byKey {
		for _, a := range accounts {
			if !kept[a.Name] {
				names = append(names, a.Name)
			}
		}
	}
	return names
}

func (x *index) count(a *account, sign int) {
	x.limits += sign
	if a.problem != "" {
		x.problems += sign
	}
}

// dropIfUnused forgets the account of a deleted limit, unless it is active.
func (x *index) dropIfUnused(a *account) {
	if !a.deleted || a.active {
		return
	}
	x.byKey[a.KeyID] = slices.DeleteFunc(x.byKey[a.KeyID], func(other *account) bool { return other == a })
	if len(x.byKey[a.KeyID]) == 0 {
		delete(x.byKey, a.KeyID)
	}
}
