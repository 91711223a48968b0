package calendar_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/calendar"
)

func TestPeriods(t *testing.T) {
	for _, c := range []struct {
		name, zone     string
		unit           calendar.Unit
		at, start, end string
	}{
		{"a month begins at local midnight", "Europe/Budapest", calendar.Month, "2026-12-31T23:00:00Z", "2027-01-01T00:00:00+01:00", "2027-02-01T00:00:00+01:00"},
		{"a day of 23 hours", "Europe/Berlin", calendar.Day, "2026-03-29T21:59:59Z", "2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00"},
		{"an offset of 45 minutes", "Asia/Kathmandu", calendar.Hour, "2026-10-01T00:14:59Z", "2026-10-01T05:00:00+05:45", "2026-10-01T06:00:00+05:45"},
		{"a week begins on Monday", "UTC", calendar.Week, "2027-01-03T23:59:59Z", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"},
		{"a day without a midnight", "America/Santiago", calendar.Day, "2026-09-06T12:00:00Z", "2026-09-06T01:00:00-03:00", "2026-09-07T00:00:00-03:00"},
		{"a day with two", "America/Havana", calendar.Day, "2026-11-01T05:30:00Z", "2026-11-01T00:00:00-04:00", "2026-11-02T00:00:00-05:00"},
		{"an hour that is repeated", "America/New_York", calendar.Hour, "2026-11-01T06:30:00Z", "2026-11-01T01:00:00-05:00", "2026-11-01T02:00:00-05:00"},
		{"clocks that jump half an hour", "Australia/Lord_Howe", calendar.Hour, "2026-10-03T15:45:00Z", "2026-10-04T02:30:00+11:00", "2026-10-04T03:00:00+11:00"},
		{"a date that is skipped", "Pacific/Apia", calendar.Day, "2011-12-30T09:00:00Z", "2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"a minute", "Asia/Tokyo", calendar.Minute, "2026-10-01T00:07:59Z", "2026-10-01T09:07:00+09:00", "2026-10-01T09:08:00+09:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		require.NoError(t, err)
		at, err := time.Parse(time.RFC3339, c.at)
		require.NoError(t, err)
		start, end := c.unit.Period(at, zone)
		assert.Equal(t, []string{c.start, c.end}, []string{start.Format(time.RFC3339), end.Format(time.RFC3339)}, c.name)
	}
}

// In 2010 the clocks of St. John's went back from 00:01 to 23:01.
func TestPeriodsFollowEachOtherWithoutGapOrOverlap(t *testing.T) {
	for _, name := range []string{"America/St_Johns", "Australia/Lord_Howe", "America/Havana", "Pacific/Chatham", "Pacific/Kiritimati"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		for _, unit := range []calendar.Unit{calendar.Hour, calendar.Day, calendar.Week, calendar.Month} {
			at := time.Date(2010, 9, 25, 0, 0, 0, 0, time.UTC)
			start, end := unit.Period(at, zone)
			for ; at.Month() < time.December; at = at.Add(calendar.Quarter) {
				want := start
				if !at.Before(end) {
					want = at
				}
				start, end = unit.Period(at, zone)
				if !start.Equal(want) || !end.After(at) {
					t.Fatalf("the %s of %v in %s is from %v to %v", unit, at, name, start, end)
				}
			}
		}
	}
}
