package protocol

import (
	"math"
	"strings"

	"github.com/tollgate/tollgate/internal/pattern"
)

// The units.
const (
	USD      = "usd"
	Tokens   = "tokens"
	Requests = "requests"
)

// Name identifies a limit. Unit and Per are in lower case.
type Name struct{ KeyID, Model, Unit, Per string }

// Rule is a limit as a ledger keeps it.
type Rule struct {
	Name
	Max  float64
	Zone string
}

// Covers reports whether the limit applies to a requested model. Admission and the sums of spend
// both go by it. It ignores letter case and the tag ":latest", as some upstreams do.
func (n Name) Covers(model string) bool {
	const latest = ":latest"
	if n.Model == "" {
		return true
	}
	wanted, model := strings.ToLower(n.Model), strings.ToLower(model)
	bare := strings.TrimSuffix(model, latest)
	// The tag is added only for a pattern that has one, or "*latest" would cover every model.
	return pattern.Match(wanted, model) || pattern.Match(wanted, bare) ||
		hasTag(wanted) && !hasTag(bare) && pattern.Match(wanted, bare+latest)
}

// hasTag looks for a colon after the last slash, since a registry's port has one too.
func hasTag(model string) bool {
	return strings.LastIndexByte(model, ':') > strings.LastIndexByte(model, '/')
}

// Period is a span of time, in seconds since 1970: Start <= t < End.
type Period struct{ Start, End int64 }

// Forever is the one period of a limit that never resets.
var Forever = Period{Start: 0, End: 1 << 53}

// Amounts are whole numbers, so that sums are exact: requests, tokens, or billionths of a dollar.
const (
	// PerDollar is the amount of one dollar.
	PerDollar = 1e9
	// Most is the highest amount. A few of them add up without overflow.
	Most int64 = 1 << 60
)

// Amount converts a quantity of unit. It takes NaN and negative numbers for zero.
func Amount(unit string, quantity float64) int64 {
	if unit == USD {
		quantity = math.Round(quantity * PerDollar)
	}
	if quantity > 0 {
		return int64(min(quantity, float64(Most)))
	}
	return 0
}

// Quantity is the reverse of [Amount].
func Quantity(unit string, amount int64) float64 {
	if unit == USD {
		return float64(amount) / PerDollar
	}
	return float64(amount)
}

// Plus returns the sum of two leases.
func (l Lease) Plus(other Lease) Lease {
	return Lease{Amount: min(l.Amount+other.Amount, Most), Oversize: l.Oversize || other.Oversize, Wants: max(l.Wants, other.Wants)}
}

// Add counts the use of a period, which may be of another zone, towards the view for a probe.
func (v *View) Add(probe Probe, period Period, amount int64) {
	switch {
	case period.End <= probe.Start:
	case period.Start < probe.End:
		v.Used = min(v.Used+amount, Most)
	case probe.Ending:
		v.Ahead = min(v.Ahead+amount, Most)
	}
}
