package dialect

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Quota is the state of a limit on requests or on tokens.
type Quota struct {
	Limit, Remaining int64
	Resets           time.Time // zero for never
}

// QuotaHeaders are the headers in which an API tells of its rate limits.
type QuotaHeaders struct {
	// Prefix begins the canonical name of each, and of any other of their kind.
	Prefix           string
	Requests, Tokens QuotaNames
	// Reset formats the time of a reset.
	Reset func(time.Time) string
}

// QuotaNames are the canonical names of the headers for one unit.
type QuotaNames struct{ Limit, Remaining, Reset string }

// Set writes a quota to the headers of those names.
func (q *QuotaHeaders) Set(header http.Header, names *QuotaNames, quota Quota) {
	limit := strconv.AppendInt(make([]byte, 0, 40), quota.Limit, 10)
	both := string(strconv.AppendInt(limit, quota.Remaining, 10)) // in one allocation
	values := []string{both[:len(limit)], both[len(limit):], ""}
	header[names.Limit], header[names.Remaining] = values[0:1:1], values[1:2:2]
	if !quota.Resets.IsZero() {
		values[2] = q.Reset(quota.Resets)
		header[names.Reset] = values[2:]
	}
}

// DeleteQuotas removes the rate-limit headers of every API.
func DeleteQuotas(header http.Header) {
	for name := range header {
		for _, quotas := range allQuotas {
			if n := len(quotas.Prefix); len(name) > n && strings.EqualFold(name[:n], quotas.Prefix) {
				delete(header, name)
			}
		}
	}
}

var allQuotas = [...]*QuotaHeaders{openAIQuotas, anthropicQuotas}
