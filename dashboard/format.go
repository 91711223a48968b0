package dashboard

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const dayLayout = "Jan 2, 2006"

// fixed writes n with so many decimals, and with commas between its thousands.
func fixed(n float64, decimals int) string {
	text := strconv.FormatFloat(n, 'f', decimals, 64)
	whole, _, _ := strings.Cut(text, ".")
	for i := len(whole) - 3; i > strings.Count(whole, "-"); i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// trimmed is [fixed] without the zeros that end its decimals, down to the least.
func trimmed(n float64, least, most int) string {
	text := fixed(n, most)
	for ; most > least && strings.HasSuffix(text, "0"); most-- {
		text = text[:len(text)-1]
	}
	return strings.TrimSuffix(text, ".")
}

func count[T int64 | float64](n T) string { return fixed(float64(n), 0) }

// compact writes three digits of n: 987, 12.3K, 4.56M.
func compact[T int64 | float64](number T) string {
	n, units := float64(number), []string{"", "K", "M", "B", "T"}
	for len(units) > 1 && math.Abs(n) >= 999.5 {
		n, units = n/1000, units[1:]
	}
	wholeDigits := len(strconv.Itoa(int(math.Abs(n))))
	return trimmed(n, 0, max(3-wholeDigits, 0)) + units[0]
}

// money writes dollars and cents, and two digits of an amount that is less than a cent.
func money(usd float64) string {
	if size := math.Abs(usd); size > 0 && size < 0.01 {
		return dollars(trimmed(usd, 2, min(1-int(math.Floor(math.Log10(size))), 9)))
	}
	return dollars(fixed(usd, 2))
}

// exactMoney writes the cost of a single request, with at least so many decimals.
func exactMoney(decimals int, usd float64) string {
	if usd != 0 && math.Abs(usd) < math.Pow10(-decimals) {
		return money(usd)
	}
	return dollars(fixed(usd, decimals))
}

// axisMoney writes a round amount briefly: $0.005, $2.50, $40, $1.5K.
func axisMoney(usd float64) string {
	if usd == math.Trunc(usd) {
		return dollars(compact(usd))
	}
	return dollars(trimmed(usd, 2, 9))
}

func dollars(number string) string { return strings.Replace("$"+number, "$-", "-$", 1) }

// percent writes a share with one decimal, and never rounds it to none or to all.
func percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "<0.1%"
	case share > 0.999 && share < 1:
		return "99.9%"
	default:
		return fixed(100*share, 1) + "%"
	}
}

// ratio is zero where there is no whole.
func ratio[T int64 | float64](part, whole T) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func elapsed(milliseconds int64) string {
	if milliseconds < 1000 {
		return fmt.Sprint(milliseconds, " ms")
	}
	return fixed(float64(milliseconds)/1000, 1) + " s"
}

// Until says roughly how far off t is.
func (v *view) Until(t time.Time) string {
	const day = 24 * time.Hour
	switch left := t.Sub(v.Now); {
	case left < time.Minute:
		return "within a minute"
	case left < 2*time.Hour:
		return fmt.Sprintf("in %d min", left/time.Minute)
	case left < 2*day:
		return fmt.Sprintf("in %d hours", left.Round(time.Hour)/time.Hour)
	default:
		return "in " + count(math.Round(left.Hours()/24)) + " days"
	}
}

// Day writes the date of t in the view's zone.
func (v *view) Day(t time.Time) string { return t.In(v.Zone).Format(dayLayout) }

// Minute writes t in the view's zone.
func (v *view) Minute(t time.Time) string { return t.In(v.Zone).Format(dayLayout + ", 15:04 MST") }

// Second writes t in the view's zone, with its year unless that is this one.
func (v *view) Second(t time.Time) string {
	if t = t.In(v.Zone); t.Year() == v.Now.Year() {
		return t.Format("Jan 2, 15:04:05")
	}
	return t.Format(dayLayout + ", 15:04:05")
}
