package authorizer_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/tokenstore"
)

func TestHitsAreCachedAndMissesAreNot(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	for range 3 {
		assert.Equal(t, 200, identify(auth, token))
		assert.Equal(t, 401, identify(auth, "unknown"))
	}
	assert.Equal(t, 4, store.Lookups())
	stats := auth.Stats()
	assert.EqualValues(t, 2, stats.CacheHits)
	assert.EqualValues(t, 4, stats.CacheMisses)
	assert.Equal(t, 1, stats.CacheSize)
	assert.EqualValues(t, 3, stats.Refusals["unknown_token"])
}

func TestAHitDoesNotAllocate(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	long := token + token + token
	store.Add(long, tokenstore.Row{Model: "A"})
	r := withToken(long)
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = auth.Identify(r, authorizer.ActionChat) }))
	assert.Equal(t, 1, store.Lookups())
}

// invalidations are the ways to take token out of the cache.
var invalidations = map[string]func(*authorizer.Authorizer, *fakeStore){
	"notify":     func(_ *authorizer.Authorizer, s *fakeStore) { s.Notify() },
	"disconnect": func(_ *authorizer.Authorizer, s *fakeStore) { s.Disconnect(); s.Reconnect() },
	"clear":      func(a *authorizer.Authorizer, _ *fakeStore) { a.ClearCache() },
	"replaced":   func(_ *authorizer.Authorizer, s *fakeStore) { s.OnInvalidate(nil) },
	"one token": func(_ *authorizer.Authorizer, s *fakeStore) {
		s.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonNotify, Hash: tokenstore.HashToken(token)})
	},
}

func TestInvalidation(t *testing.T) {
	for name, invalidate := range invalidations {
		t.Run(name, func(t *testing.T) {
			auth, store := setUp(t, authorizer.Config{})
			assert.Equal(t, 200, identify(auth, token))
			store.Revoke(token)
			assert.Equal(t, 200, identify(auth, token))
			invalidate(auth, store)
			assert.Equal(t, 401, identify(auth, token))
		})
		t.Run(name+" during a lookup", func(t *testing.T) {
			auth, store := setUp(t, authorizer.Config{})
			store.afterRead = func() error {
				store.afterRead = nil
				store.Revoke(token)
				invalidate(auth, store)
				return nil
			}
			assert.Equal(t, 200, identify(auth, token), "the lookup answers its own request")
			assert.Equal(t, 401, identify(auth, token), "but is not cached")
		})
	}
}

func TestEvictingOneTokenKeepsTheOthers(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	store.Add("other", tokenstore.Row{Model: "A"})
	identify(auth, token)
	identify(auth, "other")
	invalidations["one token"](auth, store)
	assert.Equal(t, 200, identify(auth, "other"))
	assert.Equal(t, 2, store.Lookups())
}

func TestNoInterleavingCachesARevokedToken(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	var stop atomic.Bool
	var clients sync.WaitGroup
	for range 3 {
		clients.Go(func() {
			for !stop.Load() {
				identify(auth, token)
			}
		})
	}
	defer clients.Wait()
	defer stop.Store(true)

	for i := range 5000 {
		store.Add(token, tokenstore.Row{Model: "A"})
		store.Revoke(token)
		invalidations[[]string{"notify", "one token"}[i%2]](auth, store)
		require.Equal(t, 401, identify(auth, token))
	}
}

// unavailableStore loses its connection without a word.
type unavailableStore struct {
	*fakeStore
	down bool
}

func (s *unavailableStore) Available() bool { return !s.down }

func TestNoCachedRowIsUsedWhileTheStoreIsUnavailable(t *testing.T) {
	_, inner := setUp(t, authorizer.Config{})
	store := &unavailableStore{fakeStore: inner}
	auth, err := authorizer.New(authorizer.Config{Store: store})
	require.NoError(t, err)
	assert.Equal(t, 200, identify(auth, token))
	store.down, store.afterRead = true, func() error { return tokenstore.ErrUnavailable }
	assert.Equal(t, 503, identify(auth, token))
}

func TestWhatIsNeverCached(t *testing.T) {
	disabled, disabledStore := setUp(t, authorizer.Config{DisableCache: true})
	marked, markedStore := setUp(t, authorizer.Config{})
	markedStore.Add(token, tokenstore.Row{Model: "A", Uncacheable: true})
	first, sharedStore := setUp(t, authorizer.Config{})
	_, err := authorizer.New(authorizer.Config{Store: sharedStore})
	require.NoError(t, err)

	for auth, store := range map[*authorizer.Authorizer]*fakeStore{disabled: disabledStore, marked: markedStore, first: sharedStore} {
		assert.Equal(t, 200, identify(auth, token))
		store.Revoke(token)
		assert.Equal(t, 401, identify(auth, token))
	}
}

func TestAnExpiredEntryIsRefusedWithoutAskingTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auth, store := setUp(t, authorizer.Config{})
		store.Add(token, tokenstore.Row{Model: "A", Expires: time.Now().Add(5 * time.Second)})
		identify(auth, token)
		time.Sleep(5*time.Second - 1)
		assert.Equal(t, 200, identify(auth, token))
		time.Sleep(time.Nanosecond)
		assert.Equal(t, 401, identify(auth, token))
		assert.Equal(t, 1, store.Lookups())
		assert.Zero(t, auth.Stats().CacheSize)
	})
}

func TestARevocationThatNobodyAnnouncesTakesAMinuteAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auth, store := setUp(t, authorizer.Config{})
		const tokens = 200
		for i := range tokens {
			store.Add(fmt.Sprint(i), tokenstore.Row{Model: "A"})
			identify(auth, fmt.Sprint(i))
			store.Revoke(fmt.Sprint(i))
		}
		admitted := func() (n int) {
			for i := range tokens {
				if identify(auth, fmt.Sprint(i)) == 200 {
					n++
				}
			}
			return n
		}
		time.Sleep(44 * time.Second)
		assert.Equal(t, tokens, admitted())
		time.Sleep(8 * time.Second)
		assert.InDelta(t, tokens/2, admitted(), tokens/2-1, "ages are spread out")
		time.Sleep(8 * time.Second)
		assert.Zero(t, admitted())
	})
}

func TestEntriesLeaveAnIdleCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		auth, store := setUp(t, authorizer.Config{})
		store.Add("brief", tokenstore.Row{Model: "A", Expires: time.Now().Add(time.Second)})
		identify(auth, "brief")
		identify(auth, token)
		time.Sleep(20 * time.Second)
		assert.Equal(t, 1, auth.Stats().CacheSize)
		time.Sleep(time.Minute)
		assert.Zero(t, auth.Stats().CacheSize)
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	for _, limit := range []int{1, 100} {
		auth, store := setUp(t, authorizer.Config{MaxCached: limit})
		for i := range 1000 {
			store.Add(fmt.Sprint(i), tokenstore.Row{Model: "A"})
			require.Equal(t, 200, identify(auth, fmt.Sprint(i)))
			require.Equal(t, 200, identify(auth, fmt.Sprint(i)))
			require.LessOrEqual(t, auth.Stats().CacheSize, limit)
		}
		assert.Equal(t, 1000, store.Lookups(), "a full cache still takes new tokens")
	}
}

func TestAnotherTokensEvictionSpoilsNoLookup(t *testing.T) {
	auth, store := setUp(t, authorizer.Config{})
	store.afterRead = func() error {
		for i := range 1000 {
			store.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonNotify, Hash: tokenstore.HashToken(fmt.Sprint(i))})
		}
		return nil
	}
	assert.Equal(t, 200, identify(auth, token))
	assert.Equal(t, 200, identify(auth, token))
	assert.Equal(t, 1, store.Lookups())
}
