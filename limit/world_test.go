package limit

import (
	"flag"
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
	// excess is the highest cost of an oversize hold.
	// released has the requests among charged that did not run.
	excess, released map[usage]int64
	refused          map[Reason]int64
	oversize         int64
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
	parts           map[protocol.Name]part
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

func newWorld(t *testing.T, seed uint64, proxies int, skew time.Duration) *world {
	w := &world{
		t: t, rand: rand.New(rand.NewPCG(seed, 1)), skew: skew,
		committed: map[usage]int64{}, charged: map[usage]int64{}, excess: map[usage]int64{}, released: map[usage]int64{}, refused: map[Reason]int64{},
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
