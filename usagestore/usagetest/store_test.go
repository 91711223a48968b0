package usagetest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

func TestConformance(t *testing.T) {
	usagetest.Run(t, func(*testing.T) usagestore.UsageStore { return usagetest.New() })
}

func TestAStoreThatFailsKeepsNothing(t *testing.T) {
	store := usagetest.New()
	store.Fail(usagestore.ErrUnavailable)
	result, err := store.Store(t.Context(), usagestore.Event{RequestID: "a"})
	require.ErrorIs(t, err, usagestore.ErrUnavailable)
	assert.Equal(t, usagestore.Result{RequestID: "a"}, result)

	store.Fail(nil)
	_, err = store.Store(t.Context(), usagestore.Event{RequestID: "b"})
	require.NoError(t, err)
	require.NoError(t, store.Close(t.Context()))
	require.Len(t, store.All(), 1)
	assert.Equal(t, "b", store.All()[0].RequestID)
}
