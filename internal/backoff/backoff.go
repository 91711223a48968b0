// Package backoff spaces out attempts to reach a server that is down.
package backoff

import (
	"math/rand/v2"
	"time"
)

// Jittered returns the wait before the next of a series of attempts that begin at
// most interval apart, given how long the last one took. The wait is random, so
// that processes that failed together do not try again together.
func Jittered(interval, lastAttempt time.Duration) time.Duration {
	longest := max(interval-lastAttempt, interval/10)
	return longest - rand.N(longest/2+1) //nolint:gosec // jitter
}

// Backoff is a deadline that doubles with each failure, from one second up to
// Max. Its owner guards it against concurrent use.
type Backoff struct {
	Max time.Duration

	delay    time.Duration
	deadline time.Time
}

// Fail records a failed attempt and returns the wait before the next one.
func (b *Backoff) Fail() time.Duration {
	b.delay = min(max(2*b.delay, time.Second), b.Max)
	b.deadline = time.Now().Add(b.delay)
	return b.delay
}

// Reset records a success, after which the waits start over.
func (b *Backoff) Reset() { *b = Backoff{Max: b.Max} }

// Remaining returns what is left of the current wait.
func (b *Backoff) Remaining() time.Duration { return max(time.Until(b.deadline), 0) }
