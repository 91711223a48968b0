// Package tokenstoretest checks that a token store keeps the contract of
// [tokenstore.TokenStore]. Call [Run] from a test of your store, and [RunAdmin] if it
// has a [tokenstore.Admin].
package tokenstoretest

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
)

// Fixture is an empty store, with the means to change what is behind it.
type Fixture struct {
	Store tokenstore.TokenStore
	// Issue stores a row, even an expired one.
	Issue func(tokenstore.Hash, tokenstore.Row)
	// Revoke deletes a row and sends the notification for it.
	Revoke func(tokenstore.Hash)
	// Disconnect cuts the store off from its rows, and Reconnect ends that. Leave
	// both nil for a store that is always available.
	Disconnect, Reconnect func()
}

// Run checks each rule in a subtest, on a fresh fixture from setUp.
func Run(t *testing.T, setUp func(*testing.T) Fixture) {
	t.Helper()
	for _, rule := range []struct {
		name  string
		check func(*suite)
	}{
		{"a first lookup starts the store", (*suite).firstLookup},
		{"an issued token is found and no other", (*suite).issued},
		{"an expired token is not found", (*suite).expired},
		{"a revocation is delivered by the time Poll returns", (*suite).revoked},
		{"a new listener replaces the old one", (*suite).replaced},
		{"a listener may panic", (*suite).panicking},
		{"concurrent lookups get their own rows", (*suite).concurrent},
		{"an outage invalidates and fails lookups", (*suite).outage},
	} {
		t.Run(rule.name, func(t *testing.T) { rule.check(&suite{T: t, Fixture: setUp(t)}) })
	}
}

type suite struct {
	*testing.T
	Fixture
}

func (s *suite) firstLookup() {
	s.wantMiss(tokenstore.HashToken("unknown"))
	s.Store.Start()
	s.Store.Start()
	if !s.Store.Available() {
		s.Error("the store answered, but is not available")
	}
}

func (s *suite) issued() {
	s.wantMiss(tokenstore.HashToken("a")) // a miss must not be remembered
	s.wantRow(s.issue("a", time.Hour))
	s.wantMiss(tokenstore.HashToken("A"))
}

func (s *suite) expired() {
	hash, _ := s.issue("a", -time.Minute)
	s.wantMiss(hash)
}

func (s *suite) revoked() {
	heard := s.listen()
	hash, row := s.issue("a", time.Hour)
	s.wantRow(hash, row)
	s.revoke(hash)
	if !heard(tokenstore.ReasonNotify, hash) {
		s.Error("the listener did not hear of the revocation")
	}
	s.wantMiss(hash)
}

func (s *suite) replaced() {
	hash, row := s.issue("a", time.Hour)
	s.wantRow(hash, row)
	s.poll()
	first := s.listen()
	second := s.listen()
	s.revoke(hash)
	if !first(tokenstore.ReasonReplaced, hash) {
		s.Error("the first listener was not told that it is replaced")
	}
	if first(tokenstore.ReasonNotify, hash) || !second(tokenstore.ReasonNotify, hash) {
		s.Error("the revocation did not go to the second listener alone")
	}
}

func (s *suite) panicking() {
	s.Store.OnInvalidate(func(tokenstore.Invalidation) { panic("a listener that panics on purpose") })
	hash, row := s.issue("a", time.Hour)
	s.wantRow(hash, row)
	s.revoke(hash)
	s.wantMiss(hash)
	s.wantRow(s.issue("b", time.Hour))
}

func (s *suite) concurrent() {
	var wg sync.WaitGroup
	defer wg.Wait()
	for i := range 16 {
		hash, row := s.issue(fmt.Sprint("token-", i), time.Hour)
		wg.Go(func() {
			for range 20 {
				s.wantRow(hash, row)
				s.wantMiss(tokenstore.HashToken("unknown"))
			}
		})
	}
}

func (s *suite) outage() {
	if s.Disconnect == nil {
		s.Skip("the fixture has no Disconnect")
	}
	heard := s.listen()
	hash, row := s.issue("a", time.Hour)
	s.wantRow(hash, row)

	s.Disconnect()
	s.await("the disconnect invalidation", func() bool { return heard(tokenstore.ReasonDisconnect, hash) })
	if s.Store.Available() {
		s.Error("the store is available while it is cut off")
	}
	_, found, err := s.Store.Lookup(s.Context(), hash)
	if found || !errors.Is(err, tokenstore.ErrUnavailable) || err.Error() != tokenstore.ErrUnavailable.Error() {
		s.Errorf("Lookup = found %t, error %v; want just ErrUnavailable", found, err)
	}

	s.Reconnect()
	s.await("the store to come back", s.Store.Available)
	s.wantRow(hash, row)
}

func (s *suite) issue(token string, lifetime time.Duration) (tokenstore.Hash, tokenstore.Row) {
	hash := tokenstore.HashToken(token)
	row := tokenstore.Row{
		Model:    "model-é-" + token,
		Provider: "provider-" + token,
		Expires:  time.Now().Add(lifetime).Truncate(time.Second),
	}
	s.Issue(hash, row)
	return hash, row
}

func (s *suite) revoke(hash tokenstore.Hash) {
	s.Helper()
	s.Revoke(hash)
	s.poll()
}

func (s *suite) poll() {
	s.Helper()
	if err := s.Store.Poll(s.Context()); err != nil {
		s.Errorf("Poll: %v", err)
	}
}

// listen sets a listener. The result reports whether that listener has heard an
// invalidation that covers a hash.
func (s *suite) listen() func(tokenstore.Reason, tokenstore.Hash) bool {
	heard := record(s.Store)
	return func(reason tokenstore.Reason, hash tokenstore.Hash) bool {
		return slices.Contains(heard(), tokenstore.Invalidation{Reason: reason}) ||
			slices.Contains(heard(), tokenstore.Invalidation{Reason: reason, Hash: hash})
	}
}

// record sets a listener. The result returns what that listener has heard so far.
func record(store tokenstore.TokenStore) func() []tokenstore.Invalidation {
	var mu sync.Mutex
	var heard []tokenstore.Invalidation
	store.OnInvalidate(func(inv tokenstore.Invalidation) {
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, inv)
	})
	return func() []tokenstore.Invalidation {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(heard)
	}
}

func (s *suite) wantRow(hash tokenstore.Hash, want tokenstore.Row) {
	s.Helper()
	got, found, err := s.Store.Lookup(s.Context(), hash)
	if err != nil || !found || got.Model != want.Model || got.Provider != want.Provider || !got.Expires.Equal(want.Expires) {
		s.Errorf("Lookup = %+v, %t, %v; want %+v", got, found, err, want)
	}
}

func (s *suite) wantMiss(hash tokenstore.Hash) {
	s.Helper()
	if got, found, err := s.Store.Lookup(s.Context(), hash); err != nil || found {
		s.Errorf("Lookup = %+v, %t, %v; want no row and no error", got, found, err)
	}
}

func (s *suite) await(what string, done func() bool) {
	s.Helper()
	poll, timeout := time.Tick(5*time.Millisecond), time.After(time.Minute)
	for !done() {
		select {
		case <-poll:
		case <-timeout:
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}
