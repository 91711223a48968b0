package dashboard

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNumbers(t *testing.T) {
	for want, got := range map[string]string{
		"$0.00": money(0), "$0.000042": money(0.0000421), "$0.01": money(0.00999), "$1,234,567.89": money(1234567.891), "-$123.00": money(-123),
		"$0.00002": exactMoney(4, 0.00002), "$0.005": axisMoney(0.005), "$1.5K": axisMoney(1500), "$0.60": axisMoney(3 * 0.2),
		"999": compact(999.0), "1K": compact(1000.0), "12.3K": compact(12345.0), "1M": compact(999_600.0), "100B": compact(1e11),
		"<0.1%": percent(0.0001), "99.9%": percent(0.99999), "100.0%": percent(1), "0.3": numberCell(0.30000000000000004),
	} {
		assert.Equal(t, want, got)
	}
}

func TestPresets(t *testing.T) {
	zone, err := time.LoadLocation("America/Sao_Paulo") // which skipped the midnight of November 4, 2018
	require.NoError(t, err)
	now := time.Date(2018, 11, 4, 15, 0, 0, 0, zone)
	for name, want := range map[string][2]string{
		"today":      {"Nov 4, 2018", "Nov 3, 2018"},
		"7d":         {"Oct 29 – Nov 4, 2018", "Oct 22 – Oct 28, 2018"},
		"month":      {"Nov 1 – Nov 30, 2018", "Oct 1 – Oct 4, 2018"},
		"last-month": {"Oct 1 – Oct 31, 2018", "Sep 1 – Sep 30, 2018"},
		"12m":        {"Dec 1, 2017 – Nov 30, 2018", "Dec 1, 2016 – Nov 4, 2017"},
	} {
		s, err := parseSpan(name, "", "", now)
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{s.String(), s.previous(now).String()})
	}
}

func TestThePeriodBeforeEndsAtTheSameTimeOfDay(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	now := time.Date(2026, 3, 29, 12, 0, 30, 0, zone) // a day of 23 hours
	for name, want := range map[string]string{"today": "2026-03-28 12:01:00", "month": "2026-03-01 00:00:00", "12m": "2025-03-29 12:01:00"} {
		s, err := parseSpan(name, "", "", now)
		require.NoError(t, err)
		assert.Equal(t, want, s.previous(now).Until.Format(time.DateTime))
	}
}
