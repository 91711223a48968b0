//go:build linux

package soak_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/limit"
)

// leaseGrace is the least time for which the lease of a killed proxy still counts.
const leaseGrace = 2 * time.Minute

// rounding is far less than a token costs.
const rounding = 1e-9

// use is what one request has used of a limit.
type use struct {
	amount float64
	// at is the time of its event, and began that of its request.
	at, began time.Time
	killed    time.Time // when its proxy was, or zero
}

// uses returns what the table has of each request under l. A request counts as one if the upstream
// has served it, whether or not it has a row.
func (f *fleet) uses(l limit.Limit, seen []observation, rows map[int64]row) (all []use) {
	for _, o := range seen {
		r, hasRow := rows[o.serial]
		if !keytree.Under(o.token.text, l.KeyID) || !hasRow && f.model.served[o.serial] == nil {
			continue
		}
		u := use{at: r.CreatedAt, began: o.began}
		u.amount = map[limit.Unit]float64{limit.USD: r.Cost, limit.Tokens: float64(r.Input + r.Output), limit.Requests: 1}[l.Unit]
		if by := f.stops[o.proxy]; by.signal == os.Kill {
			u.killed = by.billedUntil
		}
		all = append(all, u)
	}
	return all
}

// total returns the sum of the uses of one period, and the part of it that the limit must cover.
// That leaves out the largest request, unless requests are what is counted. It also leaves out the
// work of a killed proxy if its lease may have expired since.
func total(l limit.Limit, uses []use) (all, covered float64) {
	latest := slices.MaxFunc(uses, func(a, b use) int { return a.began.Compare(b.began) }).began
	var largest float64
	for _, u := range uses {
		all += u.amount
		if u.killed.IsZero() || latest.Sub(u.killed) < leaseGrace {
			covered, largest = covered+u.amount, max(largest, u.amount)
		}
	}
	if l.Unit != limit.Requests {
		covered -= largest
	}
	return all, covered
}

// checkLimits holds the table against each limit.
func (f *fleet) checkLimits(seen []observation, rows map[int64]row) {
	f.Helper()
	seen = slices.DeleteFunc(slices.Clone(seen), func(o observation) bool { return o.serial < firstLimited })
	var passed []string
	reached := map[limit.Unit]int{}
	spentAt := map[string]time.Time{} // by key id
	for _, l := range f.limits {
		periods := map[int64][]use{}
		for _, u := range f.uses(l, seen, rows) {
			var period int64
			if l.Per == limit.Minute {
				period = u.at.Unix() / 60
			}
			periods[period] = append(periods[period], u)
		}
		for _, uses := range periods {
			all, covered := total(l, uses)
			if all > l.Max-rounding {
				reached[l.Unit]++
			}
			if covered > l.Max+rounding {
				f.Logf("%s has used %v of %v %s", l.KeyID, all, l.Max, l.Unit)
				passed = append(passed, l.KeyID)
			}
		}
		if at, spent := exhaustion(l, periods[0]); spent && l.Unit == limit.USD {
			spentAt[l.KeyID] = at
		}
	}

	f.Logf("%d requests under %d limits; reached, by unit: %v", len(seen), len(f.limits), reached)
	assert.Equal(f, []string{unheldKey}, passed, "limits that were passed by more than one request: only the one without holds must be")
	f.checkPaymentRequired(seen, spentAt)
}

// exhaustion returns the time of the event with which the uses reach l.
func exhaustion(l limit.Limit, uses []use) (at time.Time, reached bool) {
	slices.SortFunc(uses, func(a, b use) int { return a.at.Compare(b.at) })
	var sum float64
	for _, u := range uses {
		if sum += u.amount; sum > l.Max-rounding {
			return u.at, true
		}
	}
	return at, false
}

// checkPaymentRequired checks that a team or a member got 402 only once its budget was spent.
func (f *fleet) checkPaymentRequired(seen []observation, spentAt map[string]time.Time) {
	f.Helper()
	var early []string
	statuses := map[int]int{}
	for _, o := range seen {
		statuses[o.status]++
		if o.status != http.StatusPaymentRequired || o.token.text == steadyKey {
			continue
		}
		spent := false
		for key := range keytree.Path(o.token.text) {
			at, ever := spentAt[key]
			spent = spent || ever && !at.After(o.ended)
		}
		if !spent {
			early = append(early, fmt.Sprint(o.token.text, " at ", o.ended))
		}
	}
	f.Logf("their statuses: %v", statuses)
	assert.Empty(f, early, "requests that got 402 while money was left")
}
