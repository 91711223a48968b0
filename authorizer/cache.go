package authorizer

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tollgate/tollgate/tokenstore"
)

// cache holds the hits. Reads take no lock.
//
// A row may be stored only if its token was not invalidated since its lookup began. So a
// lookup first takes a ticket, which counts such invalidations, and put looks at that under
// the lock that they hold. Dropping an entry is always safe, and needs no lock.
type cache struct {
	entries *xsync.Map[tokenstore.Hash, *entry]
	maxSize int
	maxAge  time.Duration
	origin  time.Time

	evicting sync.Mutex

	mu       sync.Mutex
	clears   uint64 // invalidations of every token
	lookups  map[tokenstore.Hash]*lookups
	disabled bool
	sweepDue bool // a timer will call sweep
}

type entry struct {
	identity Identity
	staleAt  time.Duration // on the cache's clock
	// expiresFirst spares most hits a look at the wall clock: their token outlives
	// their entry. If that clock jumps, the next sweep catches up with it.
	expiresFirst bool
}

func (e *entry) expired() bool { return e.expiresFirst && !time.Now().Before(e.identity.Expires) }

// lookups are those of one token that are under way.
type lookups struct {
	running   int
	evictions uint64 // of that token, since the first of them began
}

// ticket is the state of the cache when a lookup began.
type ticket struct {
	hash          tokenstore.Hash
	lookups       *lookups
	invalidations uint64
	taken         time.Duration
}

func newCache(maxSize int, maxAge time.Duration) *cache {
	return &cache{
		entries: xsync.NewMap[tokenstore.Hash, *entry](), lookups: map[tokenstore.Hash]*lookups{},
		maxSize: maxSize, maxAge: maxAge, origin: time.Now(),
	}
}

func (c *cache) clock() time.Duration { return time.Since(c.origin) }

// get returns the entry of hash, unless there is none or it is too old.
func (c *cache) get(hash tokenstore.Hash) *entry {
	if e, ok := c.entries.Load(hash); ok && c.clock() < e.staleAt {
		return e
	}
	return nil
}

// beginLookup returns the ticket of a lookup, which must be given to endLookup.
func (c *cache) beginLookup(hash tokenstore.Hash) ticket {
	now := c.clock()
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.lookups[hash]
	if l == nil {
		l = &lookups{}
		c.lookups[hash] = l
	}
	l.running++
	return ticket{hash, l, c.clears + l.evictions, now}
}

func (c *cache) endLookup(t ticket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.lookups.running--; t.lookups.running == 0 {
		delete(c.lookups, t.hash)
	}
}

func (c *cache) put(t ticket, id Identity) {
	if c.entries.Size() >= c.maxSize {
		c.makeRoom()
	}
	// Rows that were cached together should not all be asked for again together.
	age := c.maxAge - rand.N(c.maxAge/4+1) //nolint:gosec // jitter
	e := &entry{identity: id, staleAt: t.taken + min(age, math.MaxInt64-t.taken), expiresFirst: time.Until(id.Expires) <= age}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.disabled || t.invalidations != c.clears+t.lookups.evictions || c.entries.Size() >= c.maxSize {
		return
	}
	c.entries.Store(t.hash, e)
	c.scheduleSweep()
}

// makeRoom drops an eighth of the entries, so that few puts pay for a walk.
func (c *cache) makeRoom() {
	if !c.evicting.TryLock() {
		return
	}
	defer c.evicting.Unlock()
	excess := c.maxSize/8 + 1
	c.entries.DeleteMatching(func(tokenstore.Hash, *entry) (drop, stop bool) {
		excess--
		return true, excess == 0
	})
}

func (c *cache) drop(hash tokenstore.Hash) { c.entries.Delete(hash) }

func (c *cache) evict(hash tokenstore.Hash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.lookups[hash]; l != nil {
		l.evictions++
	}
	c.entries.Delete(hash)
}

func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clears++
	c.entries.Clear()
}

func (c *cache) disable() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disabled = true
	c.entries.Clear()
}

// scheduleSweep is called under mu. An empty cache has no timer, so an authorizer
// that is no longer used can be collected.
func (c *cache) scheduleSweep() {
	if !c.sweepDue && c.entries.Size() > 0 {
		c.sweepDue = true
		time.AfterFunc(max(c.maxAge/4, time.Second), c.sweep)
	}
}

func (c *cache) sweep() {
	now, clock := time.Now(), c.clock()
	c.entries.DeleteMatching(func(_ tokenstore.Hash, e *entry) (drop, stop bool) {
		return clock >= e.staleAt || !now.Before(e.identity.Expires), false
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweepDue = false
	c.scheduleSweep()
}
