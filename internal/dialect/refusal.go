package dialect

import (
	"net/http"
	"strconv"
	"time"
)

// Refusal is an error answer of our own.
type Refusal struct {
	Status  int
	Message string

	// The rest describe a 429. Unit is "requests" or "tokens", if one of those has run out.
	Unit string
	// RetryAfter is the wait after which another attempt may pass, if that is known.
	RetryAfter time.Duration
	// Final means that no client should wait for that.
	Final bool
}

// Refuse writes an error that the API's clients can parse.
func (d *Dialect) Refuse(w http.ResponseWriter, r Refusal) {
	header := w.Header()
	switch {
	case r.Status == http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	case r.Status == http.StatusServiceUnavailable:
		// Without a hint, SDKs give up before a store's first reconnect is over.
		header.Set("Retry-After", "1")
	case r.Status == http.StatusPaymentRequired, r.Final:
		// And no Retry-After: some SDKs sleep for however long that says.
		header.Set("X-Should-Retry", "false")
	case r.RetryAfter > 0:
		header.Set("Retry-After", roundUp(r.RetryAfter, time.Second))
		header.Set("Retry-After-Ms", roundUp(r.RetryAfter, time.Millisecond))
	}
	Reply(w, r.Status, d.Error(header, r))
}

// roundUp returns the number of units in a wait, so that whoever sleeps those is not early.
func roundUp(wait, unit time.Duration) string {
	return strconv.FormatInt(int64((wait+unit-1)/unit), 10)
}
