package limit

// Request is what a [Limiter] needs to know of a request before it runs.
type Request struct {
	KeyID string
	Model Model
	// Others are the further models that the request may use: fallbacks and advisors.
	Others []Model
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
