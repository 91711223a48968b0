// Package calendar finds where periods begin in a time zone. Summaries and limits both use
// it, so they agree on what "today" is.
//
// An hour, and anything longer, begins on a quarter hour of UTC. That is exact for every zone
// since 1980.
package calendar

import (
	"sort"
	"time"
)

// Quarter is the unit of the zones' offsets.
const Quarter = 15 * time.Minute

// Unit is a length of period.
type Unit string

// The units. A week begins on Monday.
const (
	Minute Unit = "minute"
	Hour   Unit = "hour"
	Day    Unit = "day"
	Week   Unit = "week"
	Month  Unit = "month"
)

// Period returns the bounds of the period that holds t, in zone: start <= t < end. An hour that
// the clocks repeat is two periods, and a day without a midnight begins when the clocks jump.
func (u Unit) Period(t time.Time, zone *time.Location) (start, end time.Time) {
	if u == Minute {
		start = t.Truncate(time.Minute).In(zone)
		return start, start.Add(time.Minute)
	}
	t = t.Truncate(Quarter).In(zone)
	if u == Hour {
		return hourOf(t)
	}

	first := u.firstDate(t)
	start, end = dayStart(first, zone), dayStart(u.add(first, 1), zone)
	// Clocks that go back over midnight show a date again after the next one has begun.
	switch {
	case t.Before(start):
		return dayStart(u.add(first, -1), zone), start
	case !t.Before(end):
		return end, dayStart(u.add(first, 2), zone)
	default:
		return start, end
	}
}

func hourOf(t time.Time) (start, end time.Time) {
	start, end = t, t.Add(Quarter)
	for !beginsHour(start) {
		start = start.Add(-Quarter)
	}
	for !beginsHour(end) {
		end = end.Add(Quarter)
	}
	return start, end
}

func beginsHour(t time.Time) bool {
	_, offset := t.Zone()
	_, before := t.Add(-Quarter).Zone()
	return t.Minute() < 15 || offset != before
}

// firstDate returns the first date of the period that holds t, as a midnight in UTC.
func (u Unit) firstDate(t time.Time) time.Time {
	year, month, day := t.Date()
	switch u {
	case Month:
		day = 1
	case Week:
		day -= (int(t.Weekday()) + 6) % 7
	default:
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

func (u Unit) add(date time.Time, periods int) time.Time {
	switch u {
	case Month:
		return date.AddDate(0, periods, 0)
	case Week:
		return date.AddDate(0, 0, 7*periods)
	default:
		return date.AddDate(0, 0, periods)
	}
}

// dayStart returns the first quarter hour at which the clocks of zone show date, or a later one.
// time.Date does not say which instant it picks for a midnight that is skipped or repeated.
func dayStart(date time.Time, zone *time.Location) time.Time {
	const widestOffset = 16 * time.Hour
	earliest := date.Add(-widestOffset).In(zone)
	at := func(quarters int) time.Time { return earliest.Add(time.Duration(quarters) * Quarter) }
	return at(sort.Search(int(2*widestOffset/Quarter), func(quarters int) bool {
		t := at(quarters)
		_, offset := t.Zone()
		return t.Unix()+int64(offset) >= date.Unix()
	}))
}
