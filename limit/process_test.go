package limit

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// proxy is a process: a book, a link to the ledger, and a usage store with write-behind.
type proxy struct {
	w           *world
	book        *book
	skew, delay time.Duration
	dead        bool
	frozenUntil time.Time
	exchanging  bool
	wakeAt      time.Time
	waiting     []*waiter
	running     []*call
	stored      []*call
	written     int // how many of stored are committed
}

func (w *world) newProxy() *proxy {
	p := &proxy{w: w, skew: w.upTo(w.skew), delay: time.Millisecond << w.rand.IntN(8)}
	p.book = newBook(bookConfig{holder: fmt.Sprint(w.rand.Uint64()), now: p.now, barrier: func() func() bool {
		stored := len(p.stored)
		return func() bool { return p.written >= stored }
	}})
	flushInterval := 10 * time.Millisecond << w.rand.IntN(8)
	w.every(func() time.Duration { return flushInterval }, func() bool {
		for ; p.reaches() && p.written < len(p.stored); p.written++ {
			w.tally(w.committed, p.stored[p.written], false)
		}
		return !p.dead && !w.calm || len(p.running)+len(p.waiting) > 0 || p.written < len(p.stored) || w.now.Before(w.end.Add(5*time.Second))
	})
	w.every(func() time.Duration { return protocol.SweepInterval }, func() bool {
		if p.reaches() && !p.dead {
			_ = w.ledger.Sweep(w.t.Context())
		}
		return !p.dead
	})
	return p
}

func (p *proxy) now() time.Time { return p.w.now.Add(p.skew) }

func (p *proxy) reaches() bool { return p.w.now.After(p.frozenUntil) && p.w.now.After(p.w.downUntil) }

// kill leaves the events in a spool, with an estimate for each running request. They are replayed
// a while later.
func (p *proxy) kill() {
	p.dead, p.waiting, p.frozenUntil = true, nil, p.w.now.Add(p.w.upTo(time.Minute))
	for len(p.running) > 0 {
		p.store(p.running[0])
	}
}

func (p *proxy) store(c *call) {
	p.running = slices.DeleteFunc(p.running, func(other *call) bool { return other == c })
	c.ended = p.now()
	if c.ran {
		p.stored = append(p.stored, c)
		p.w.tally(p.w.charged, c, false)
		p.w.noteExcess(c)
	}
}

func (p *proxy) request(request *Request) {
	v, waiter := p.book.admit(request)
	if waiter != nil {
		p.waiting = append(p.waiting, waiter)
		return
	}
	p.answer(request, v)
}

func (h *Hold) allParts() []part {
	if h == nil {
		return nil
	}
	return h.parts
}

func (p *proxy) answer(request *Request, v verdict) {
	w := p.w
	if v.refusal != nil {
		w.checkRefusal(p, request.KeyID, v.refusal)
		return
	}
	share := min(0.2+w.rand.Float64(), 1, 0.5/request.Worst.USD)
	c := &call{
		keyID: request.KeyID, admitted: p.now(), ran: w.rand.IntN(50) > 0, parts: map[protocol.Name]part{},
		cost: Amount{USD: share * request.Worst.USD, Tokens: int64(share * float64(request.Worst.Tokens))},
	}
	for _, part := range v.hold.allParts() {
		c.parts[part.account.Name] = part
	}
	w.calls, p.running = append(w.calls, c), append(p.running, c)
	w.tally(w.charged, c, true)
	w.checkAdmission(p, c)

	duration := w.upTo(10 * time.Millisecond << w.rand.IntN(12))
	if !c.ran {
		duration = 0
		w.tally(w.released, c, true)
	}
	w.after(duration, func() {
		if p.dead {
			return
		}
		p.store(c)
		if !c.ran {
			v.hold.Release()
			return
		}
		w.after(w.upTo(4*p.delay), func() { v.hold.Settle(c.cost) })
	})
}

// work does what the goroutines of a limiter would.
func (p *proxy) work() {
	if !p.exchanging && (len(p.book.wake) > 0 || !p.w.now.Before(p.wakeAt)) {
		for len(p.book.wake) > 0 {
			<-p.book.wake
		}
		if x, wait := p.book.next(); x != nil {
			p.exchange(x)
		} else if at := p.w.now.Add(wait); !at.Equal(p.wakeAt) {
			require.Positive(p.w.t, wait)
			p.wakeAt = at
			p.w.after(wait, func() {})
		}
	}
	p.answerWaiters()
}

// answerWaiters takes the admissions first, since they may be the cause of the refusals.
func (p *proxy) answerWaiters() {
	for _, refusals := range []bool{false, true} {
		p.waiting = slices.DeleteFunc(p.waiting, func(waiter *waiter) bool {
			v := waiter.verdict
			due := (v.refusal != nil) == refusals && !slices.Contains(p.book.waiters, waiter)
			if due {
				p.answer(&waiter.request, v)
			}
			return due
		})
	}
}

// exchange takes a batch through its steps. A link that freezes holds the batch up until it thaws,
// long after the limiter has given up, or loses the reply.
func (p *proxy) exchange(x *exchange) {
	w := p.w
	p.exchanging = true
	finish := func(after time.Duration, do func()) {
		w.after(after, func() {
			if !p.dead {
				p.exchanging, p.wakeAt = false, w.now
				do()
			}
		})
	}
	timeOut := func() { finish(5*time.Second, func() { p.book.fail(x, errors.New("no answer")) }) }
	write := func() int64 {
		reply, _ := w.ledger.Exchange(w.t.Context(), &protocol.Batch{Holder: x.Holder, Write: x.Write, Version: protocol.NoRules})
		return reply.Previous
	}

	w.after(w.upTo(p.delay), func() {
		if !p.reaches() {
			if w.now.After(w.downUntil) && w.rand.IntN(4) == 0 {
				w.after(p.frozenUntil.Sub(w.now)+w.upTo(10*time.Second), func() { write() })
			}
			timeOut()
			return
		}
		previous := write()
		w.after(w.upTo(p.delay), func() {
			if !p.reaches() || w.skew > 0 && !w.calm && w.rand.IntN(100) == 0 {
				timeOut()
				return
			}
			reply := w.read(x.Batch)
			reply.Previous = previous
			finish(w.upTo(p.delay), func() {
				p.book.succeed(x, reply)
				p.answerWaiters()
				w.checkAccounts(p)
			})
		})
	})
}
