package limit

import "github.com/tollgate/tollgate/limit/internal/protocol"

// Request is what a [Limiter] needs to know of a request before it runs.
type Request struct {
	KeyID string
	Model Model
	// Others are the further models that the request may use: fallbacks and advisors.
	Others []Model
	// Indirect means that the upstream may choose models that the request does not name.
	Indirect bool
	// Worst is the most that the request can cost.
	Worst Amount
	// Unpriced means that the model has no price. A price of zero is a price.
	Unpriced bool
}

// Model is a model that a request names.
type Model struct {
	Name string
	// Alias is its other spelling in the request's API, as m:latest is of m, or "".
	Alias string
}

// Amount is the cost of a request.
type Amount struct {
	USD    float64
	Tokens int64
}

// in returns what a request of this cost uses of a limit in unit.
func (a Amount) in(unit string) int64 {
	switch unit {
	case protocol.USD:
		return protocol.Amount(unit, a.USD)
	case protocol.Tokens:
		return min(max(a.Tokens, 0), protocol.Most)
	default:
		return 1
	}
}
