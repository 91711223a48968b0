package limit

import (
	"slices"
	"time"
)

// A ledger may fail to sum one limit: the sum takes too long, or needs a right that the role lacks.
// That fails the whole exchange, and must not become an outage for every key. So when the same
// exchange succeeds without its probes, their accounts are probed again in halves, until each has
// its view or has failed alone. Only the requests that need such an account are then refused.

// The wait before an account that has failed alone is probed again doubles between these.
const (
	minQuarantine = time.Second
	maxQuarantine = time.Minute
)

// isolation is the search for the accounts that the ledger cannot probe.
type isolation struct {
	// failed has the accounts of an exchange that the ledger has turned down with cause, until it
	// is known whether their probes were the reason.
	failed []*account
	cause  error
	// groups are to be probed one at a time, in turn with the other exchanges.
	groups  [][]*account
	hadTurn bool
}

// quarantine is the state of an account in that search.
type quarantine struct {
	suspect bool // it is in one of the groups
	// wait is above zero if its last probe has failed alone. It is not probed before until.
	wait  time.Duration
	until time.Time
}

func (q *quarantine) unreadable() bool { return q.wait > 0 }

// blame takes the failed probes for the cause. It returns the limit that is newly unreadable, if any.
func (s *isolation) blame(now time.Time) (problems []rule) {
	failed := s.failed
	s.failed = nil
	switch len(failed) {
	case 0:
	case 1:
		a, q := failed[0], &failed[0].quarantine
		if !q.unreadable() {
			r := a.rule
			r.problem = unreadable(s.cause)
			problems = append(problems, r)
		}
		q.wait = min(max(2*q.wait, minQuarantine), maxQuarantine)
		q.until = now.Add(q.wait)
	default:
		s.suspect(failed[:len(failed)/2])
		s.suspect(failed[len(failed)/2:])
	}
	return problems
}

func (s *isolation) suspect(group []*account) {
	for _, a := range group {
		a.quarantine.suspect = true
	}
	s.groups = append(s.groups, group)
}

// nextGroup returns the accounts to probe by themselves now, or nil.
func (s *isolation) nextGroup(othersWait bool) []*account {
	if s.hadTurn = len(s.groups) > 0 && (!s.hadTurn || !othersWait); !s.hadTurn {
		return nil
	}
	group := s.groups[0]
	s.groups = slices.Delete(s.groups, 0, 1)
	for _, a := range group {
		a.quarantine.suspect = false
	}
	return group
}

// trusted returns those of the accounts that may be probed together. One whose quarantine has
// ended gets a group of its own.
func (s *isolation) trusted(now time.Time, accounts []*account) []*account {
	return slices.DeleteFunc(slices.Clone(accounts), func(a *account) bool {
		q := &a.quarantine
		if q.unreadable() && !q.suspect && !now.Before(q.until) {
			s.suspect([]*account{a})
		}
		return q.suspect || q.unreadable()
	})
}
