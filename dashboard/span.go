package dashboard

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

const (
	defaultRange = "30d"
	// maxDays bounds a range, and maxPeriods the bars of a chart.
	maxDays    = 5 * 366
	maxPeriods = 400
)

// span is a range of whole days in a zone: Since <= t < Until.
type span struct {
	Since, Until time.Time
	// unit is what the span is counted in, and so what it is moved by to find the one before.
	unit  usagestore.Step
	units int
}

// preset is a range that moves with the calendar: so many units, of which the last is ago units back.
type preset struct {
	name, label string
	unit        usagestore.Step
	units, ago  int
}

var presets = []preset{
	{"today", "Today", usagestore.Day, 1, 0},
	{"7d", "7 days", usagestore.Day, 7, 0},
	{"30d", "30 days", usagestore.Day, 30, 0},
	{"month", "This month", usagestore.Month, 1, 0},
	{"last-month", "Last month", usagestore.Month, 1, 1},
	{"12m", "12 months", usagestore.Month, 12, 0},
}

// parseSpan reads the first and the last day of a range or, without those, the name of a preset.
func parseSpan(name, from, to string, now time.Time) (span, error) {
	if from == "" && to == "" {
		i := slices.IndexFunc(presets, func(p preset) bool { return p.name == strings.ToLower(cmp.Or(name, defaultRange)) })
		if i < 0 {
			return span{}, invalid("%q is not a range, such as today, 7d, 30d, month, last-month or 12m.", name)
		}
		p := presets[i]
		return span{shift(now, p.unit, 1-p.ago-p.units), shift(now, p.unit, 1-p.ago), p.unit, p.units}, nil
	}

	first, err := parseDay(cmp.Or(from, to), now.Location())
	if err != nil {
		return span{}, err
	}
	last, err := parseDay(cmp.Or(to, now.Format(time.DateOnly)), now.Location())
	if err != nil {
		return span{}, err
	}
	s := span{Since: first, Until: shift(last, usagestore.Day, 1), unit: usagestore.Day}
	switch s.units = s.days(); {
	case last.Before(first):
		return span{}, invalid("The range ends on %s, before it begins.", last.Format(dayLayout))
	case s.units > maxDays:
		return span{}, invalid("A range can be at most %d years long.", maxDays/366)
	case first.Day() == 1 && s.Until.Day() == 1:
		s.unit, s.units = usagestore.Month, 12*(s.Until.Year()-first.Year())+int(s.Until.Month()-first.Month())
	}
	return s, nil
}

var dateSeparators = strings.NewReplacer("/", "-", ".", "-")

// parseDay returns when a date begins in zone.
func parseDay(text string, zone *time.Location) (time.Time, error) {
	for _, layout := range []string{"2006-1-2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006"} {
		if date, err := time.Parse(layout, dateSeparators.Replace(text)); err == nil && date.Year() >= 1980 && date.Year() < 9000 {
			return shift(time.Date(date.Year(), date.Month(), date.Day(), 12, 0, 0, 0, zone), usagestore.Day, 0), nil
		}
	}
	return time.Time{}, invalid("%q is not a date since 1980, written like 2026-10-31.", text)
}

// shift returns the start of the day or month that is n after the one that holds t. It goes by
// noon, since not every day has a midnight.
func shift(t time.Time, unit usagestore.Step, n int) time.Time {
	year, month, day := t.Date()
	if day += n; unit == usagestore.Month {
		month, day = month+time.Month(n), 1
	}
	start, _ := unit.Period(time.Date(year, month, day, 12, 0, 0, 0, t.Location()), t.Location())
	return start
}

func (s span) days() int {
	const day = 24 * time.Hour
	return int(min(s.Until.Sub(s.Since), 2*maxDays*day).Round(day) / day)
}

// Last is an instant of the span's last day.
func (s span) Last() time.Time { return s.Until.Add(-time.Second) }

// FirstDate and LastDate are for the fields of a form. They are empty for the zero span.
func (s span) FirstDate() string { return s.date(s.Since) }
func (s span) LastDate() string  { return s.date(s.Last()) }

func (s span) date(t time.Time) string {
	if s.Since.IsZero() {
		return ""
	}
	return t.Format(time.DateOnly)
}

// previous returns the span before. If s is not over, that is cut at the same point, so that the
// morning of today is not compared with all of yesterday.
func (s span) previous(now time.Time) span {
	before := span{Since: shift(s.Since, s.unit, -s.units), Until: s.Since}
	same := now.AddDate(0, 0, -s.units)
	if s.unit == usagestore.Month {
		same = now.AddDate(0, -s.units, 0)
	}
	if now.After(s.Since) && now.Before(s.Until) {
		before.Until = earliest(same.Truncate(time.Minute).Add(time.Minute), s.Since)
	}
	return before
}

// String returns the days of the span, for people.
func (s span) String() string {
	first, last := s.Since.Format(dayLayout), s.Last().Format(dayLayout)
	switch {
	case first == last:
		return first
	case s.Since.Year() == s.Last().Year():
		return s.Since.Format("Jan 2") + " – " + last
	default:
		return first + " – " + last
	}
}

// Presets links to this view in each of the usual ranges.
func (v *view) Presets() (choices []choice) {
	current := strings.ToLower(cmp.Or(v.Param("range"), defaultRange))
	for _, p := range presets {
		choices = append(choices, choice{p.label, v.With("range", p.name, "from", "", "to", "", "step", ""), p.name == current && !v.CustomRange()})
	}
	return choices
}

// CustomRange reports whether the view's range is given by dates.
func (v *view) CustomRange() bool { return v.Param("from") != "" || v.Param("to") != "" }

// step is a length of the bars of a chart.
type step struct {
	usagestore.Step
	label string
	// days is about its length, and usualUpTo the days of the longest range that it is the default of.
	days      float64
	usualUpTo int
	// tick and title are the layouts of its start, on the axis and in full.
	tick, title string
}

var steps = []step{
	{usagestore.Hour, "Hour", 1.0 / 24, 2, "15:04", "Mon, Jan 2, 15:04 MST"},
	{usagestore.Day, "Day", 1, 100, "Jan 2", "Mon, Jan 2, 2006"},
	{usagestore.Week, "Week", 7, 330, "Jan 2", "Week of Jan 2, 2006"},
	{usagestore.Month, "Month", 30, maxDays, "Jan 2006", "January 2006"},
}

func (s step) fits(within span) bool { return float64(within.days())/s.days <= maxPeriods }

// parseStep returns the step of that name or, without one, the usual step for a span.
func parseStep(name string, within span) (step, error) {
	for _, s := range steps {
		if name == "" && within.days() <= s.usualUpTo || strings.EqualFold(name, s.label) {
			if !s.fits(within) {
				return s, invalid("A chart has at most %d bars. Choose a shorter range, or a longer step.", maxPeriods)
			}
			return s, nil
		}
	}
	return step{}, invalid("%q is not a step, such as hour, day, week or month.", name)
}

// periods returns the starts of the periods that the span touches.
func (s step) periods(within span) (starts []time.Time) {
	for t := within.Since; t.Before(within.Until); {
		var start time.Time
		start, t = s.Period(t, t.Location())
		starts = append(starts, start)
	}
	return starts
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
