package record_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/internal/record"
)

func at(second int, id string, tokens int64) *record.Record {
	return record.New(&usagestore.Event{CreatedAt: time.Unix(int64(second), 0), RequestID: id, Model: "m", TotalTokens: tokens})
}

func TestEachRuleFindsItsRepeats(t *testing.T) {
	anonymous, err := record.Parse([]byte(`{"created_at":"1970-01-01T00:00:01Z","model":"m","total_tokens":10}`))
	require.NoError(t, err)
	same, larger, other := at(1, "a", 10), at(1, "a", 20), at(2, "b", 10)
	records := []*record.Record{same, larger, other, anonymous}

	for rule, want := range map[record.Rule][]*record.Record{
		record.SameEvent:   {larger, other, anonymous},
		record.SameRequest: {other, anonymous},
	} {
		search := rule.Search(records)
		search.Found(&record.Candidate{"a", "1970-01-01T00:00:01.000000Z", "", "m", "0", "0", "10.00"})
		search.Found(&record.Candidate{"", "1970-01-01T00:00:01Z", "", "m", "0", "0", "10"})
		assert.Equal(t, want, search.Missing())
	}
	assert.Equal(t, append(records, anonymous), record.SameEvent.Distinct(append(records, at(1, "a", 10), anonymous)))
}

func TestASearchTakesTheIndexThatTellsRecordsApart(t *testing.T) {
	search := record.SameEvent.Search([]*record.Record{at(1, "a", 1), at(1, "b", 1)})
	assert.Equal(t, "request_id", search.Column)
	assert.Equal(t, []string{"a", "b"}, search.Values)

	search = record.SameEvent.Search([]*record.Record{at(1, "a", 1), at(2, "a", 1)})
	assert.Equal(t, "created_at", search.Column)
	assert.Equal(t, []string{"1970-01-01T00:00:01Z", "1970-01-01T00:00:02Z"}, search.Values)
}
