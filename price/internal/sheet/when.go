package sheet

import (
	"errors"
	"time"
)

// When is the time in which a row holds. The zero When is always.
type When struct {
	From time.Time
	// Start and End are times of day in UTC. End is excluded, and may lie before Start.
	// Equal ones mean all day.
	Start, End time.Duration
}

// Holds reports whether t lies in the time.
func (w When) Holds(t time.Time) bool {
	if t.Before(w.From) {
		return false
	}
	if w.allDay() {
		return true
	}
	now := sinceMidnight(t)
	if w.Start < w.End {
		return w.Start <= now && now < w.End
	}
	return w.Start <= now || now < w.End
}

func (w When) allDay() bool { return w.Start == w.End }

// compare orders by date, and then puts the whole day before a part of it.
func (w When) compare(other When) int {
	if order := w.From.Compare(other.From); order != 0 || w.allDay() == other.allDay() {
		return order
	}
	if w.allDay() {
		return -1
	}
	return 1
}

func (w *When) setHours(layout, start, end string) error {
	from, startErr := time.Parse(layout, start)
	to, endErr := time.Parse(layout, end)
	w.Start, w.End = sinceMidnight(from), sinceMidnight(to)
	return errors.Join(startErr, endErr)
}

func sinceMidnight(t time.Time) time.Duration {
	hour, minute, second := t.UTC().Clock()
	return time.Duration(hour*3600+minute*60+second) * time.Second
}
