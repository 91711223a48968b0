package limit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tollgate/tollgate/internal/calendar"
	"github.com/tollgate/tollgate/limit/internal/protocol"
)

// maxName is the length in bytes to which the usage store cuts key ids and models.
const maxName = 1024

var units = map[string]Unit{
	"usd": USD, "$": USD, "dollar": USD, "dollars": USD,
	"tokens": Tokens, "token": Tokens, "requests": Requests, "request": Requests,
}

var periods = map[string]Period{
	"minute": Minute, "min": Minute, "hour": Hour, "hourly": Hour, "day": Day, "daily": Day,
	"week": Week, "weekly": Week, "month": Month, "monthly": Month, "ever": Ever, "total": Ever,
}

// name returns what identifies l, however its unit and period are spelt.
func (l Limit) name() (protocol.Name, error) {
	fold := func(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
	name := protocol.Name{
		KeyID: cleanKeyID(l.KeyID), Model: strings.TrimSpace(l.Model),
		Unit: string(units[fold(string(l.Unit))]), Per: string(periods[fold(string(l.Per))]),
	}
	switch {
	case name.Unit == "":
		return name, fmt.Errorf("Limit.Unit is %q, and not usd, tokens or requests", l.Unit)
	case name.Per == "":
		return name, fmt.Errorf("Limit.Per is %q, and not minute, hour, day, week, month or ever", l.Per)
	case name.KeyID == "" && l.KeyID != "":
		return name, fmt.Errorf("Limit.KeyID is %q: for a limit on every key, leave it empty", l.KeyID)
	default:
		return name, cmp.Or(checkText("Limit.KeyID", name.KeyID), checkText("Limit.Model", name.Model))
	}
}

// cleanKeyID takes "acme/" for acme, since no key is under the former.
func cleanKeyID(keyID string) string { return strings.TrimRight(strings.TrimSpace(keyID), "/ ") }

func checkText(field, text string) error {
	switch {
	case len(text) > maxName:
		return fmt.Errorf("%s is longer than %d bytes", field, maxName)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("%s has a control character, or is not UTF-8", field)
	default:
		return nil
	}
}

// validate returns l as a ledger keeps it.
func (l Limit) validate() (protocol.Rule, error) {
	name, err := l.name()
	switch {
	case err != nil:
	case strings.HasSuffix("/"+name.KeyID, "/*"):
		err = errors.New("Limit.KeyID is no pattern: a limit binds every key under its key id, and the empty one binds all")
	case l.Max < 0 || math.IsNaN(l.Max) || math.IsInf(l.Max, 0):
		err = fmt.Errorf("Limit.Max is %v, and must be zero or more, and finite", l.Max)
	case name.Unit != protocol.USD && l.Max != math.Trunc(l.Max):
		err = fmt.Errorf("Limit.Max is %v, and must be a whole number of %s", l.Max, name.Unit)
	}
	if err != nil {
		return protocol.Rule{}, err
	}
	rule := protocol.Rule{Name: name, Max: l.Max}
	if l.Zone != "" {
		zone, err := calendar.LoadZone(l.Zone)
		if err != nil {
			return rule, fmt.Errorf("Limit.Zone: %w", err)
		}
		rule.Zone = zone.String()
	}
	return rule, nil
}

// rule is a limit from the ledger, ready for use.
type rule struct {
	protocol.Rule
	most int64 // Max as an amount
	zone *time.Location
	// problem is what is wrong with a limit that was written by SQL.
	problem string
}

func newRule(stored protocol.Rule) rule {
	r := rule{Rule: stored, most: protocol.Amount(stored.Unit, stored.Max)}
	var err error
	if r.zone, err = calendar.LoadZone(stored.Zone); err != nil {
		r.zone, r.problem = time.UTC, err.Error()+", so the limit goes by UTC"
	}
	return r
}

// unreadable returns the problem of a limit that the ledger has failed to sum.
func unreadable(cause error) string {
	return "what the limit has used cannot be read, so its requests get no lease: " + cause.Error()
}

// periodAt returns the period that holds now.
func (r *rule) periodAt(now time.Time) protocol.Period {
	if Period(r.Per) == Ever {
		return protocol.Forever
	}
	start, end := calendar.Unit(r.Per).Period(now, r.zone)
	return protocol.Period{Start: start.Unix(), End: end.Unix()}
}

func (r *rule) status(period protocol.Period, used int64) Status {
	status := Status{
		Limit:   Limit{KeyID: r.KeyID, Model: r.Model, Unit: Unit(r.Unit), Max: r.Max, Per: Period(r.Per), Zone: r.Zone},
		Used:    protocol.Quantity(r.Unit, max(used, 0)),
		Problem: r.problem,
	}
	if period != protocol.Forever {
		status.Resets = time.Unix(period.End, 0).In(r.zone)
	}
	return status
}

// probe returns the question of how the limit stands in period.
func (r *rule) probe(period protocol.Period, now time.Time) protocol.Probe {
	return protocol.Probe{Name: r.Name, Period: period, Ending: now.Add(protocol.MaxSkew).Unix() >= period.End}
}
