package tokenstoretest_test

import (
	"fmt"
	"testing"

	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/tokenstore/tokenstoretest"
)

// A test of your own store looks like this one.
func TestMemoryStore(t *testing.T) {
	tokenstoretest.Run(t, func(*testing.T) tokenstoretest.Fixture { return newFixture() })
}

func TestMemoryAdmin(t *testing.T) {
	tokenstoretest.RunAdmin(t, func(*testing.T) tokenstoretest.AdminFixture {
		store := memory.New()
		return tokenstoretest.AdminFixture{Admin: store.Admin(), Store: store, Insert: store.AddHash}
	})
}

func newFixture() tokenstoretest.Fixture {
	store := memory.New()
	return tokenstoretest.Fixture{
		Store:      store,
		Issue:      store.AddHash,
		Revoke:     func(hash tokenstore.Hash) { store.RevokeHash(hash); store.Notify() },
		Disconnect: store.Disconnect,
		Reconnect:  store.Reconnect,
	}
}

// A fixture's Revoke must send the notification too.
func ExampleFixture() {
	fixture := newFixture()
	fixture.Store.OnInvalidate(func(inv tokenstore.Invalidation) { fmt.Println(inv.Reason) })
	fixture.Revoke(tokenstore.HashToken("secret"))
	// Output: notify
}
