// Package memory is a token store for unit tests and demos.
//
// It behaves like a database: [Store.Revoke] only deletes a row, and caches
// hear of it when you call [Store.Notify]. [Store.Disconnect] plays an outage.
// The changes of [Store.Admin] need no Notify.
package memory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/internal/issuing"
)

const defaultLifetime = 900 * time.Second

// Store keeps rows in a map. It is safe for concurrent use.
type Store struct {
	tokenstore.Base

	disconnected atomic.Bool
	lookups      atomic.Int64

	mu      sync.RWMutex
	entries map[tokenstore.Hash]entry
	hashes  map[string]tokenstore.Hash // by id
}

// entry is a row, with what else an admin knows of its token.
type entry struct {
	row            tokenstore.Row
	id, name, hint string
	created        time.Time
}

func (e entry) live() bool { return e.row.Expires.After(time.Now()) }

var _ tokenstore.TokenStore = (*Store)(nil)

// New returns a store that is empty and available.
func New() *Store {
	return &Store{entries: map[tokenstore.Hash]entry{}, hashes: map[string]tokenstore.Hash{}}
}

// Add issues a token, or replaces its row, and invalidates nothing. A zero
// Expires means 900 seconds from now.
func (s *Store) Add(token string, row tokenstore.Row) { s.AddHash(tokenstore.HashToken(token), row) }

// AddHash is [Store.Add] for a token of which only the hash is known.
func (s *Store) AddHash(hash tokenstore.Hash, row tokenstore.Row) {
	if row.Expires.IsZero() {
		row.Expires = time.Now().Add(defaultLifetime)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e, exists := s.entries[hash]
	e.row = row
	if exists {
		s.entries[hash] = e
	} else {
		s.insert(hash, e)
	}
}

// insert stores e as a new token, and returns it with its id. The caller holds the lock.
func (s *Store) insert(hash tokenstore.Hash, e entry) entry {
	e.id, e.created = issuing.NewID(), time.Now().UTC()
	s.entries[hash], s.hashes[e.id] = e, hash
	return e
}

// remove deletes a token. The caller holds the lock.
func (s *Store) remove(hash tokenstore.Hash) {
	delete(s.hashes, s.entries[hash].id)
	delete(s.entries, hash)
}

// Revoke deletes a token's row. Caches keep their copy until [Store.Notify].
func (s *Store) Revoke(token string) { s.RevokeHash(tokenstore.HashToken(token)) }

// RevokeHash is [Store.Revoke] for a token of which only the hash is known.
func (s *Store) RevokeHash(hash tokenstore.Hash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(hash)
}

// Notify invalidates every token, as a notification from a database does.
func (s *Store) Notify() {
	s.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonNotify})
}

// Disconnect makes the store unavailable and invalidates every token.
func (s *Store) Disconnect() {
	s.disconnected.Store(true)
	s.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonDisconnect})
}

// Reconnect makes the store available again.
func (s *Store) Reconnect() { s.disconnected.Store(false) }

// Lookups counts the lookups that reached the store while it was available.
func (s *Store) Lookups() int { return int(s.lookups.Load()) }

// Available implements [tokenstore.TokenStore].
func (s *Store) Available() bool { return !s.disconnected.Load() }

// Lookup implements [tokenstore.TokenStore].
func (s *Store) Lookup(_ context.Context, hash tokenstore.Hash) (tokenstore.Row, bool, error) {
	if !s.Available() {
		return tokenstore.Row{}, false, tokenstore.ErrUnavailable
	}
	s.lookups.Add(1)

	s.mu.RLock()
	defer s.mu.RUnlock()
	e, found := s.entries[hash]
	if !found || !e.live() {
		return tokenstore.Row{}, false, nil
	}
	return e.row, true, nil
}

// String describes the store without its hashes.
func (*Store) String() string { return "memory.Store" }

// GoString is String for the %#v verb.
func (s *Store) GoString() string { return s.String() }
