package limit

import (
	"time"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

const (
	// reviewInterval is the longest time between two exchanges with the ledger, and so the time in
	// which a limiter learns of a changed limit. An exchange for a request takes the review along
	// from earlyReview on, so that steady traffic needs none of its own.
	reviewInterval = time.Second
	earlyReview    = reviewInterval * 3 / 4
	// idleAfter is the time without a request after which a lease goes back.
	idleAfter = time.Second
	// viewLifetime is how long a limit that was found exhausted is refused without another look.
	viewLifetime = 2 * time.Second

	// renewInterval is the longest time between two writes of a limiter that has leases. It trusts
	// them for leaseLifetime after it has sent one, which is well before they expire.
	renewInterval = 5 * time.Second
	leaseLifetime = protocol.Term - 5*time.Second
	// retryInterval is the longest wait between attempts to reach the ledger.
	retryInterval = 500 * time.Millisecond

	// patience is how long a request waits for the holds and leases in its way. It looks again at
	// least every pollInterval. One that keeps losing room to others gives up after maxWait,
	// and any request after longestWait.
	patience     = 3 * time.Second
	pollInterval = 100 * time.Millisecond
	maxWait      = 15 * time.Second
	longestWait  = time.Minute
	// shortRetry is the RetryAfter of a refusal that may soon pass.
	shortRetry = time.Second
)
