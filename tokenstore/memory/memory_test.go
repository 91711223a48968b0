package memory_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
)

// Package tokenstoretest runs its suite against this store.

func TestATokenLasts900SecondsByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		store.Add("t", tokenstore.Row{})
		time.Sleep(900*time.Second - 1)
		_, found, _ := store.Lookup(t.Context(), tokenstore.HashToken("t"))
		assert.True(t, found)
		time.Sleep(time.Nanosecond)
		_, found, _ = store.Lookup(t.Context(), tokenstore.HashToken("t"))
		assert.False(t, found)
	})
}

func TestOnlyNotifyAndDisconnectInvalidate(t *testing.T) {
	store := memory.New()
	var heard []tokenstore.Reason
	store.OnInvalidate(func(inv tokenstore.Invalidation) { heard = append(heard, inv.Reason) })
	store.Add("t", tokenstore.Row{})
	store.Revoke("t")
	store.Notify()
	store.Disconnect()
	_, _, _ = store.Lookup(t.Context(), tokenstore.Hash{})
	store.Reconnect()
	_, _, _ = store.Lookup(t.Context(), tokenstore.Hash{})

	assert.Equal(t, []tokenstore.Reason{tokenstore.ReasonNotify, tokenstore.ReasonDisconnect}, heard)
	assert.Equal(t, 1, store.Lookups())
	assert.Equal(t, "memory.Store memory.Store", fmt.Sprintf("%+v %#v", store, store))
}

func TestTheAdminSeesAddedRowsAndSharesAnOutage(t *testing.T) {
	store := memory.New()
	store.Add("t", tokenstore.Row{Model: "a"})
	first, err := store.Admin().List(t.Context(), "")
	require.NoError(t, err)
	store.Add("t", tokenstore.Row{Model: "a", Models: tokenstore.NewModels("b", "c*")})
	second, err := store.Admin().List(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, second, 1)
	assert.Equal(t, first[0].ID, second[0].ID)
	assert.Equal(t, []string{"a", "b", "c*"}, second[0].Models)

	store.Disconnect()
	assert.ErrorIs(t, store.Admin().Revoke(t.Context(), first[0].ID), tokenstore.ErrUnavailable)
	store.Reconnect()
	store.Revoke("t")
	assert.ErrorIs(t, store.Admin().Revoke(t.Context(), first[0].ID), tokenstore.ErrNotFound)
}
