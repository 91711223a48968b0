package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/limit"
)

type limitForm struct {
	*form
	// Existing is the limit that is being changed, or nil for a new one.
	Existing *budget
	// Taken is the limit that a new one would replace, if the form has come back to ask about that.
	Taken *budget
}

func (f limitForm) reply() (reply, error) {
	title := "Set a limit"
	if f.Existing != nil {
		title = "Change a limit"
	}
	return reply{status: f.status, template: "limit", title: title, data: f}, nil
}

// namedLimit returns what the URL says of a limit, which is enough to find it.
func (v *view) namedLimit() limit.Limit {
	return limit.Limit{KeyID: v.Param("id"), Model: v.Param("model"), Unit: limit.Unit(v.Param("unit")), Per: limit.Period(v.Param("per"))}
}

// Name tells the limit from all others.
func (b budget) Name() string { return fmt.Sprintf("%q %q %s %s", b.KeyID, b.Model, b.Unit, b.Per) }

// findLimit returns the limit with the name of l.
func (h *handler) findLimit(ctx context.Context, l limit.Limit) (*budget, error) {
	if err := checkLimitKey(l.KeyID); err != nil {
		return nil, err
	}
	statuses, err := h.Limits.Status(ctx, l.KeyID)
	if err != nil {
		return nil, err
	}
	for _, s := range statuses {
		if b := (budget{s}); b.Name() == (budget{limit.Status{Limit: l}}).Name() {
			return &b, nil
		}
	}
	return nil, limit.ErrNotFound
}

func (h *handler) askLimit(ctx context.Context, v *view) (reply, error) {
	if v.Param("unit") == "" {
		zone := v.Zone.String()
		if zone == "Local" { // which differs from one proxy to the next
			zone = "UTC"
		}
		return limitForm{form: formOf("key", v.Key, "unit", "usd", "per", "month", "zone", zone)}.reply()
	}
	b, err := h.findLimit(ctx, v.namedLimit())
	if err != nil {
		return reply{}, err
	}
	return limitForm{form: formOf("max", writeAmount(b.Max), "zone", b.Zone), Existing: b}.reply()
}

func (h *handler) setLimit(ctx context.Context, v *view) (reply, error) {
	f := limitForm{form: v.submitted()}
	l := limit.Limit{KeyID: cmp.Or(strings.TrimRight(f.Get("key"), "/ "), f.Get("key")), Model: f.Get("model"), Unit: limit.Unit(f.Get("unit")), Per: limit.Period(f.Get("per"))}
	changing := v.Param("unit") != ""
	if changing {
		l = v.namedLimit()
	}
	old, err := h.findLimit(ctx, l)
	if errors.Is(err, limit.ErrNotFound) {
		if changing {
			return reply{}, err
		}
		err = nil
	}
	if changing {
		f.Existing = cmp.Or(old, &budget{})
	}

	var isAmount bool
	l.Zone = f.Get("zone")
	l.Max, isAmount = parseAmount(f.Get("max"))
	switch {
	case err != nil:
	case !isAmount:
		f.reject("max", "The amount must be a number that is zero or more, like 250, 1,000.50 or 2M.")
		return f.reply()
	case !changing && old != nil && f.Get("replace") != old.Name():
		f.Taken, f.status = old, http.StatusConflict
		return f.reply()
	default:
		err = h.Limits.Set(ctx, l)
	}
	if err != nil {
		h.fail(v, f.form, err)
		return f.reply()
	}
	h.Logger.InfoContext(ctx, "dashboard: a limit was set", "key_id", l.KeyID, "model", l.Model, "unit", l.Unit, "per", l.Per, "max", l.Max)
	return redirect(v.To("budgets", "done", "set"))
}

// amount takes commas only between thousands: to read 1,50 as 150 would be a costly guess.
var amount = regexp.MustCompile(`^\$? *((?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?) *([kmb]?)$`)

// ambiguous is a thousand in much of the world.
var ambiguous = regexp.MustCompile(`^\$? *[1-9]\d{0,2}\.\d{3}$`)

// writeAmount returns a text that parseAmount takes.
func writeAmount(n float64) string {
	text := numberCell(n)
	if ambiguous.MatchString(text) {
		return text + "0"
	}
	return text
}

func parseAmount(text string) (float64, bool) {
	match := amount.FindStringSubmatch(strings.ToLower(text))
	if match == nil || ambiguous.MatchString(text) {
		return 0, false
	}
	exponent := map[string]string{"k": "e3", "m": "e6", "b": "e9"}[match[2]]
	n, err := strconv.ParseFloat(strings.ReplaceAll(match[1], ",", "")+exponent, 64)
	return n, err == nil
}

func (h *handler) askDeleteLimit(ctx context.Context, v *view) (reply, error) {
	b, err := h.findLimit(ctx, v.namedLimit())
	return reply{template: "delete-limit", title: "Delete this limit?", data: b}, err
}

func (h *handler) deleteLimit(ctx context.Context, v *view) (reply, error) {
	b, err := h.findLimit(ctx, v.namedLimit())
	if err == nil {
		err = h.Limits.Delete(ctx, b.Limit)
	}
	if err != nil {
		return reply{}, err
	}
	h.Logger.InfoContext(ctx, "dashboard: a limit was deleted", "key_id", b.KeyID, "model", b.Model, "unit", b.Unit, "per", b.Per)
	return redirect(v.To("budgets", "done", "deleted"))
}
