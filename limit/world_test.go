package limit

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/limit/internal/memory"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

var seeds = flag.Int("seeds", 12, "the number of runs of each simulation")

// maxOutage is far longer than a lease and its grace.
const maxOutage = 5 * time.Minute

// world runs the books of a fleet on one goroutine, in simulated time. Its seed decides every
// delay and fault, so a run can be repeated.
type world struct {
	t      *testing.T
	rand   *rand.Rand
	skew   time.Duration // the most by which a clock is off
	now    time.Time
	agenda []step // the latest first
	// The traffic runs from start to end.
	start, end time.Time
	calm       bool

	ledger    *memory.Ledger
	downUntil time.Time
	rules     []rule
	proxies   []*proxy

	calls []*call
	// committed is the table of events, and charged also has what is not in it yet.
	committed, charged map[usage]int64
	refused            map[Reason]int64
	oversize           int64
}

type step struct {
	at time.Time
	do func()
}

type usage struct {
	protocol.Name
	protocol.Period
}

// call is an admitted request.
type call struct {
	keyID           string
	admitted, ended time.Time // by its proxy's clock
	ran             bool
	cost            Amount
	oversize        map[protocol.Name]bool
}

func (c *call) date(r rule) time.Time {
	if r.Unit == protocol.Requests {
		return c.admitted
	}
	return c.ended
}

func (c *call) in(r rule, period protocol.Period) bool {
	second := c.date(r).Unix()
	return keytree.Under(c.keyID, r.KeyID) && period.Start <= second && second < period.End
}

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

func newWorld(t *testing.T, seed uint64, proxies int, skew time.Duration) *world {
	w := &world{
		t: t, rand: rand.New(rand.NewPCG(seed, 1)), skew: skew,
		committed: map[usage]int64{}, charged: map[usage]int64{}, refused: map[Reason]int64{},
	}
	w.start = time.Date(2027, 1, 31, 23, 57, 0, 0, time.UTC).Add(w.upTo(20 * time.Second))
	w.now = w.start
	ledgerSkew := w.upTo(skew)
	w.ledger = memory.New(func() time.Time { return w.now.Add(ledgerSkew) })
	for range proxies {
		w.proxies = append(w.proxies, w.newProxy())
	}
	return w
}

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.rand.Int64N(int64(d) + 1))
}

func (w *world) after(d time.Duration, do func()) {
	at := w.now.Add(d)
	i := sort.Search(len(w.agenda), func(i int) bool { return !w.agenda[i].at.After(at) })
	w.agenda = slices.Insert(w.agenda, i, step{at, do})
}

// every repeats do until it returns false.
func (w *world) every(interval func() time.Duration, do func() bool) {
	w.after(interval(), func() {
		if do() {
			w.every(interval, do)
		}
	})
}

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	if !w.calm {
		w.end = end
	}
	for last := len(w.agenda) - 1; w.agenda[last].at.Before(end); last = len(w.agenda) - 1 {
		next := w.agenda[last]
		w.now, w.agenda = next.at, w.agenda[:last]
		next.do()
		for _, p := range w.proxies {
			p.work()
		}
	}
}

func (w *world) setLimits(limits []Limit) {
	for _, l := range limits {
		stored, err := l.validate()
		require.NoError(w.t, err)
		require.NoError(w.t, w.ledger.Put(w.t.Context(), stored))
		w.rules = append(w.rules, newRule(stored))
	}
}

// traffic sends requests to a proxy and its successors, singly and in bursts.
func (w *world) traffic(i int, meanGap time.Duration, keys []string) {
	w.every(func() time.Duration { return w.upTo(2 * meanGap) }, func() bool {
		burst := 1
		if w.rand.IntN(100) == 0 {
			burst = 30
		}
		for range burst {
			size := []float64{1, 1, 1, 1, 2, 3, 10, 1000}[w.rand.IntN(8)]
			worst := Amount{USD: 0.1 * size, Tokens: int64(100 * size)}
			w.proxies[i].request(&Request{KeyID: keys[w.rand.IntN(len(keys))], Worst: worst})
		}
		return !w.calm
	})
}

// injectFaults kills proxies, freezes their links for less than the grace, and takes the database
// down for longer.
func (w *world) injectFaults() {
	w.every(func() time.Duration { return w.upTo(40 * time.Second) }, func() bool {
		i := w.rand.IntN(len(w.proxies))
		p := w.proxies[i]
		switch fault := w.rand.IntN(20); {
		case w.calm || !p.reaches():
		case fault == 0:
			w.downUntil = w.now.Add(w.upTo(maxOutage))
		case fault < 5:
			p.kill()
			w.proxies[i] = w.newProxy()
		default:
			p.frozenUntil = w.now.Add(w.upTo(70 * time.Second))
		}
		return !w.calm
	})
}

// tally adds a call to the sums of the limits that go by its admission, or by its end.
func (w *world) tally(sums map[usage]int64, c *call, atAdmission bool) {
	for _, r := range w.rules {
		if keytree.Under(c.keyID, r.KeyID) && atAdmission == (r.Unit == protocol.Requests) {
			sums[usage{r.Name, r.periodAt(c.date(r))}] += c.cost.in(r.Unit)
		}
	}
}

// read is the second half of an exchange. Money and tokens come from the table of events.
func (w *world) read(batch protocol.Batch) *protocol.Reply {
	batch.Write = nil
	reply, _ := w.ledger.Exchange(w.t.Context(), &batch)
	for i, probe := range batch.Probes {
		if probe.Unit == protocol.Requests {
			continue
		}
		view := protocol.View{Others: reply.Views[i].Others}
		for u, amount := range w.committed {
			if u.Name == probe.Name {
				view.Add(probe, u.Period, amount)
			}
		}
		reply.Views[i] = view
	}
	return reply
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

func (p *proxy) answer(request *Request, v verdict) {
	w := p.w
	if v.refusal != nil {
		w.checkRefusal(p, request.KeyID, v.refusal)
		return
	}
	share := min(0.2+w.rand.Float64(), 1, 0.5/request.Worst.USD)
	c := &call{
		keyID: request.KeyID, admitted: p.now(), ran: w.rand.IntN(50) > 0, oversize: map[protocol.Name]bool{},
		cost: Amount{USD: share * request.Worst.USD, Tokens: int64(share * float64(request.Worst.Tokens))},
	}
	if v.hold != nil {
		for _, part := range v.hold.parts {
			if part.oversize {
				c.oversize[part.account.Name] = true
				w.oversize++
			}
		}
	}
	w.calls, p.running = append(w.calls, c), append(p.running, c)
	w.tally(w.charged, c, true)

	duration := w.upTo(10 * time.Millisecond << w.rand.IntN(12))
	if !c.ran {
		duration = 0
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
		w.after(w.upTo(p.delay), func() { v.hold.Settle(c.cost) })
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
	// The admissions come first, since they may be the cause of the refusals.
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
			if !p.reaches() || w.skew > 0 && !w.calm && w.rand.IntN(300) == 0 {
				timeOut()
				return
			}
			reply := w.read(x.Batch)
			reply.Previous = previous
			finish(w.upTo(p.delay), func() { p.book.succeed(x, reply) })
		})
	})
}
