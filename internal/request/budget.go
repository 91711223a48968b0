package request

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	// tinyBody costs no more than its connection does, and is not counted.
	tinyBody = 64 << 10
	// smallBody is the size up to which a body may use memory that large ones must leave free.
	smallBody = 1 << 20
	// budgetWait is how long a request waits for memory, in all.
	budgetWait = 2 * time.Second
)

var errNoMemory = &Error{http.StatusServiceUnavailable, "too many large requests at once"}

// Budget bounds the memory of all the request bodies that a middleware holds.
//
// An owner may hold about as much as it leaves free, so the first takes half at most, the
// next half of the rest, and there is always some for another. With small bodies it may
// hold three times as much, so that they get past its large ones.
type Budget struct {
	limit int64

	mu      sync.Mutex
	used    int64
	byOwner map[uint64]int64
	freed   chan struct{} // closed when memory is released; nil while nobody waits
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit, byOwner: map[uint64]int64{}} }

// Claim is the memory of one request. Release it when the request has ended.
type Claim struct {
	budget   *Budget
	ctx      context.Context
	owner    uint64
	bytes    int64
	deadline time.Time // of the waiting
}

// Claim returns an empty claim for a request of owner, whose context is ctx.
func (b *Budget) Claim(ctx context.Context, owner uint64) Claim {
	return Claim{budget: b, ctx: ctx, owner: owner}
}

// reserve grows the claim to total bytes, and waits a little if there is no room.
func (c *Claim) reserve(total int64) error {
	total = min(total, c.budget.limit)
	if total <= max(tinyBody, c.bytes) {
		return nil
	}
	for freed := c.tryReserve(total); freed != nil; freed = c.tryReserve(total) {
		if c.deadline.IsZero() {
			c.deadline = time.Now().Add(budgetWait)
		}
		select {
		case <-freed:
		case <-time.After(time.Until(c.deadline)):
			return errNoMemory
		case <-c.ctx.Done():
			return errNoMemory
		}
	}
	return nil
}

// tryReserve returns nil, or a channel that is closed when it is worth another try.
func (c *Claim) tryReserve(total int64) <-chan struct{} {
	b, more := c.budget, total-c.bytes
	b.mu.Lock()
	defer b.mu.Unlock()
	held, free := b.byOwner[c.owner]+more, b.limit-b.used-more

	fits := held <= free
	switch {
	case total <= smallBody:
		fits = held <= 3*free
	case held == total: // an owner's only body need not leave as much as it takes
		fits = free >= b.limit/16 || b.used == c.bytes
	}
	if !fits {
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		return b.freed
	}
	b.used, b.byOwner[c.owner], c.bytes = b.used+more, held, total
	return nil
}

// Release gives the memory back.
func (c *Claim) Release() { c.shrink(0) }

// shrink gives back what the claim has above total bytes.
func (c *Claim) shrink(total int64) {
	if total <= tinyBody {
		total = 0
	}
	if c.bytes <= total {
		return
	}
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= c.bytes - total
	b.byOwner[c.owner] -= c.bytes - total
	c.bytes = total
	if b.byOwner[c.owner] == 0 {
		delete(b.byOwner, c.owner)
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}
