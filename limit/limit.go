package limit

import "time"

// Unit is what a limit counts.
type Unit string

// The units. Tokens are an event's total: input, with cache reads and writes, and output.
const (
	USD      Unit = "usd"
	Tokens   Unit = "tokens"
	Requests Unit = "requests"
)

// Period is a calendar period in a limit's zone.
type Period string

// The periods. A week begins on Monday, and Ever never ends.
const (
	Minute Period = "minute"
	Hour   Period = "hour"
	Day    Period = "day"
	Week   Period = "week"
	Month  Period = "month"
	Ever   Period = "ever"
)

// Limit caps what a key id and those under it use together in each period.
type Limit struct {
	// KeyID is the root of the keys that the limit binds. The empty one binds every request.
	KeyID string
	// Model, if set, narrows the limit to the requests for one model, or for those that match a
	// pattern in which * is any text.
	Model string
	Unit  Unit
	// Max is the most that a period may use. Zero admits nothing.
	Max float64
	Per Period
	// Zone is an IANA name, such as Asia/Tokyo. The empty one is UTC.
	Zone string
}

// Status is a limit, and how much of it the current period has used.
type Status struct {
	Limit
	Used float64
	// Resets is when the next period begins. It is zero for [Ever].
	Resets time.Time
	// Problem is empty, or says that the limit has an unknown zone, or why Used cannot be read.
	Problem string
}
