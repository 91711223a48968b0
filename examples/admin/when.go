package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

var word = regexp.MustCompile(`[a-z]+`)

// parseZone finds an IANA zone, in any letter case and with spaces for its underscores.
func parseZone(text string) (*time.Location, error) {
	name := strings.Join(strings.Fields(text), "_")
	capitalized := word.ReplaceAllStringFunc(strings.ToLower(name), func(w string) string {
		switch {
		case slices.Contains([]string{"au", "es", "of"}, w):
			return w
		case slices.Contains([]string{"gmt", "us", "utc"}, w):
			return strings.ToUpper(w)
		default:
			return strings.ToUpper(w[:1]) + w[1:]
		}
	})
	for _, spelling := range []string{name, capitalized, strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%q is no time zone like Europe/Berlin or UTC", text)
}

var dateSeparators = strings.NewReplacer("/", " ", ".", " ", "-", " ", ",", " ")

// parseDate tries layouts whose parts are separated by spaces. It returns the noon of the date in
// zone, since not every day has a midnight.
func parseDate(text string, zone *time.Location, layouts ...string) (noon time.Time, ok bool) {
	text = strings.Join(strings.Fields(dateSeparators.Replace(text)), " ")
	for _, layout := range layouts {
		if date, err := time.Parse(layout, text); err == nil {
			return time.Date(date.Year(), date.Month(), date.Day(), 12, 0, 0, 0, zone), true
		}
	}
	return time.Time{}, false
}

// parseMonth returns the bounds of a month in zone.
func parseMonth(text string, zone *time.Location) (start, end time.Time, err error) {
	within, ok := parseDate(text, zone, "2006 1", "200601", "1 2006", "Jan 2006", "January 2006", "2006 Jan", "2006 January")
	switch name := strings.ToLower(strings.TrimSpace(text)); {
	case name == "this":
		within = time.Now()
	case name == "last":
		start, _ = usagestore.Month.Period(time.Now(), zone)
		within = start.Add(-time.Hour)
	case !ok:
		return start, end, fmt.Errorf("%q is not a month like 2026-12, this or last", text)
	}
	start, end = usagestore.Month.Period(within, zone)
	return start, end, nil
}

// parseTime reads a date, a time, or a span that ends now. Without a zone of its own, it is in zone.
func parseTime(text string, zone *time.Location) (time.Time, error) {
	if noon, ok := parseDate(text, zone, "2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"); ok {
		start, _ := usagestore.Day.Period(noon, zone)
		return start, nil
	}
	span := strings.TrimPrefix(strings.ToLower(strings.Join(strings.Fields(text), "")), "-")
	if days, err := parseDays(span); err == nil && strings.Contains(span, "d") {
		return time.Now().In(zone).AddDate(0, 0, -days), nil
	}
	if ago, err := time.ParseDuration(span); err == nil {
		return time.Now().Add(-ago), nil
	}
	t, err := usagestore.ParseTimeIn(text, zone)
	if err != nil {
		return t, fmt.Errorf("%q is %w, nor a span like 24h", text, err)
	}
	return t, nil
}

var dayCount = regexp.MustCompile(`(?i)^\s*(\d{1,5})\s*(d|days?)?\s*$`)

// parseDays reads 90, 90d or "90 days".
func parseDays(text string) (int, error) {
	match := dayCount.FindStringSubmatch(text)
	if match == nil {
		return 0, errors.New("not a number of days, like 90 or 90d")
	}
	return strconv.Atoi(match[1])
}
