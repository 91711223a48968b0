package dbi_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func TestEventsKeepTheirOrderWhereOneSecondFillsSeveralPages(t *testing.T) {
	testserver.Slow(t)
	onBothBackends(t, func(_ *testing.T, db *database) {
		db.createEvents()
		many := events(0, 6100)
		for i := range many {
			offsets := []time.Duration{250 * time.Millisecond, 0, time.Duration(i-1000) * time.Microsecond}
			many[i].CreatedAt, many[i].TotalTokens = someTime.Add(offsets[i%3]), int64(i)
		}
		db.exec(insertion(many...))
		rows, reader := db.scan(), db.newReader(db.dsn)
		db.requireLikeScan(reader, rows, nil, usagestore.Query{})
		db.requireLikeScan(reader, rows, nil, usagestore.Query{Filter: usagestore.Filter{NewestFirst: true}})
	})
}

func TestAListingHoldsUpNoWriterAndNoCheckpointAndEnds(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.createEvents()
		db.exec(insertion(events(0, 2100)...))
		listed := 0
		for _, err := range db.newReader(db.dsn).Events(t.Context(), usagestore.Filter{}) {
			require.NoError(t, err)
			if listed++; listed > 1 {
				continue
			}
			db.exec(insertion(event(9999)))
			if db.backend == dbi.PostgreSQL {
				db.exec("BEGIN; LOCK usage_events NOWAIT; COMMIT")
				continue
			}
			var busy, pages, copied int
			require.NoError(t, db.outside.QueryRow("PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &pages, &copied))
			assert.Zero(t, busy)
		}
		assert.Equal(t, 2100, listed)
	})
}

func TestATableWithoutTheOptionalColumnsCanBeRead(t *testing.T) {
	onBothBackends(t, func(t *testing.T, db *database) {
		db.createEvents()
		db.exec(insertion(event(1)), "ALTER TABLE usage_events DROP COLUMN end_user", "ALTER TABLE usage_events DROP COLUMN pricing")
		reader := db.newReader(db.dsn)
		var ids []string
		for e, err := range reader.Events(t.Context(), usagestore.Filter{}) {
			require.NoError(t, err)
			ids = append(ids, e.RequestID)
		}
		assert.Equal(t, []string{"r1"}, ids)
		assert.Zero(t, requests(db, reader, usagestore.Filter{EndUser: "u"}))
		groups, err := reader.Summarize(t.Context(), usagestore.Query{By: []usagestore.Dimension{usagestore.ByEndUser}})
		require.NoError(t, err)
		assert.Len(t, groups, 1)
	})
}
