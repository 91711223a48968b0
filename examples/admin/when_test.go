package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestZonesInAnyCase(t *testing.T) {
	for _, name := range []string{"UTC", "CET", "America/New_York", "America/Port-au-Prince", "America/Argentina/Buenos_Aires", "US/Eastern", "Etc/GMT+5"} {
		for _, text := range []string{name, strings.ToLower(name), strings.ToUpper(name), strings.ReplaceAll(name, "_", " ")} {
			zone, err := parseZone(text)
			require.NoError(t, err)
			assert.True(t, strings.EqualFold(name, zone.String()), text) // some file systems find any spelling
		}
	}
}

func TestDatesAndSpans(t *testing.T) {
	zone, err := parseZone("America/Sao_Paulo")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) { // it is 2000-01-01 in UTC, and still 1999 in the zone
		for text, want := range map[string]string{
			"2018-11-04": "2018-11-04T01:00:00-02:00", // a day without a midnight
			"2020/1/5":   "2020-01-05T00:00:00-03:00", "5 jan 2020": "2020-01-05T00:00:00-03:00", "2020-01-05 08:30": "2020-01-05T08:30:00-03:00",
			"7 Days": "1999-12-24T22:00:00-02:00", "-1.5h": "1999-12-31T20:30:00-02:00",
		} {
			got, err := parseTime(text, zone)
			require.NoError(t, err)
			assert.Equal(t, want, got.In(zone).Format(time.RFC3339), text)
		}
		for _, ambiguous := range []string{"01/02/2026", "7", "2026-02-30"} {
			_, err := parseTime(ambiguous, zone)
			assert.ErrorContains(t, err, "not a time like")
		}
		for text, want := range map[string]string{"this": "1999-12-01", "Last": "1999-11-01"} {
			start, _, err := parseMonth(text, zone)
			require.NoError(t, err)
			assert.Equal(t, want, start.Format(time.DateOnly))
		}
		horizon, err := parseHorizon("", "30d")
		require.NoError(t, err)
		assert.Equal(t, "1999-12-02T00:00:00Z", horizon.Format(time.RFC3339))
	})
}
