package limit

import (
	"fmt"
	"strconv"
	"time"
)

// Reason says why a request was refused.
type Reason string

// The reasons.
const (
	// Spent means that the money of a budget has been spent.
	Spent Reason = "spent"
	// UsedUp means that a period's requests or tokens have been used.
	UsedUp Reason = "used_up"
	// Busy means that something is left, but requests under way hold it.
	Busy Reason = "busy"
	// Unavailable means that the ledger cannot be reached.
	Unavailable Reason = "unavailable"
	// Unpriced means that a budget binds, and the model has no price.
	Unpriced Reason = "unpriced"
	// OtherModel means that a fallback or an advisor is under a model's limit that the request's
	// main model is not under.
	OtherModel Reason = "other_model"
)

// Refusal is the error of a request that is not admitted. It holds only what the client may
// learn, and its text is safe to show to the client.
type Refusal struct {
	Reason Reason
	// Unit is that of the limit that refused, if one did.
	Unit Unit
	// Own is that limit, if it is on the request's own key id. Of a limit further up, a client
	// learns only that it binds and when it resets.
	Own *Status
	// Resets is when a limit that is [Spent] or [UsedUp] begins its next period. It is zero if
	// that will not help: for [Ever], and for a Max of zero.
	Resets time.Time
	// RetryAfter is how long to wait before another attempt. It is zero if waiting will not help.
	RetryAfter time.Duration
}

func (r *Refusal) Error() string {
	switch r.Reason {
	case Spent:
		return r.subject() + " is spent" + r.reset()
	case UsedUp:
		return r.subject() + " is used up" + r.reset()
	case Busy:
		return "requests under way hold what is left of " + r.subject() + "; try again shortly"
	case Unpriced:
		return "the model has no price, so it cannot be used within " + r.subject()
	case OtherModel:
		return "a fallback or advisor model has a limit that the main model does not; ask for that model directly"
	default:
		return "this key's limits cannot be checked at the moment; try again shortly"
	}
}

func (r *Refusal) subject() string {
	kind := "limit on " + string(r.Unit)
	if r.Unit == USD {
		kind = "budget"
	}
	if r.Own == nil {
		return "a shared " + kind
	}
	amount := strconv.FormatFloat(r.Own.Max, 'f', -1, 64)
	text := fmt.Sprintf("this key's limit of %s %s", amount, r.Unit)
	if r.Unit == USD {
		text = "this key's budget of $" + amount
	}
	if r.Own.Per != Ever {
		text += " per " + string(r.Own.Per)
	}
	if r.Own.Model != "" {
		text += " for " + r.Own.Model
	}
	return text
}

func (r *Refusal) reset() string {
	if r.Resets.IsZero() {
		return ""
	}
	return "; it resets at " + r.Resets.UTC().Format(time.RFC3339)
}
