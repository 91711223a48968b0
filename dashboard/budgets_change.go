package dashboard

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/tollgate/tollgate/limit"
)

type limitForm struct {
	*form
	// Existing is the limit that is being changed, or nil for a new one.
	Existing *budget
}

func (f limitForm) reply() (reply, error) {
	title := "Set a limit"
	if f.Existing != nil {
		title = "Change a limit"
	}
	return reply{status: f.status, template: "limit", title: title, data: f}, nil
}

// findLimit returns the limit that the URL names.
func (h *handler) findLimit(ctx context.Context, v *view) (*budget, error) {
	if err := checkLimitKey(v.Param("id")); err != nil {
		return nil, err
	}
	statuses, err := h.Limits.Status(ctx, v.Param("id"))
	if err != nil {
		return nil, err
	}
	for _, s := range statuses {
		if s.KeyID == v.Param("id") && s.Model == v.Param("model") && string(s.Unit) == v.Param("unit") && string(s.Per) == v.Param("per") {
			return &budget{s}, nil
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
	b, err := h.findLimit(ctx, v)
	if err != nil {
		return reply{}, err
	}
	return limitForm{formOf("max", numberCell(b.Max), "zone", b.Zone), b}.reply()
}

func (h *handler) setLimit(ctx context.Context, v *view) (_ reply, err error) {
	f := limitForm{form: v.submitted()}
	l := limit.Limit{KeyID: f.Get("key"), Model: f.Get("model"), Unit: limit.Unit(f.Get("unit")), Per: limit.Period(f.Get("per"))}
	if v.Param("unit") != "" {
		if f.Existing, err = h.findLimit(ctx, v); err != nil {
			return reply{}, err
		}
		l = f.Existing.Limit
	}
	var ok bool
	l.Zone = f.Get("zone")
	if l.Max, ok = parseAmount(f.Get("max")); !ok {
		f.reject("max", "The amount must be a number that is zero or more, like 250, 1,000.50 or 2M.")
		return f.reply()
	}
	if err := h.Limits.Set(ctx, l); err != nil {
		h.fail(v, f.form, err)
		return f.reply()
	}
	h.Logger.InfoContext(ctx, "dashboard: a limit was set", "key_id", l.KeyID, "model", l.Model, "unit", l.Unit, "per", l.Per, "max", l.Max)
	return redirect(v.To("budgets", "done", "set"))
}

// amount takes commas only between thousands: to read 1,50 as 150 would be a costly guess.
var amount = regexp.MustCompile(`^\$? *((?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?) *([kmb]?)$`)

func parseAmount(text string) (float64, bool) {
	match := amount.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return 0, false
	}
	exponent := map[string]string{"k": "e3", "m": "e6", "b": "e9"}[match[2]]
	n, err := strconv.ParseFloat(strings.ReplaceAll(match[1], ",", "")+exponent, 64)
	return n, err == nil
}

func (h *handler) askDeleteLimit(ctx context.Context, v *view) (reply, error) {
	b, err := h.findLimit(ctx, v)
	return reply{template: "delete-limit", title: "Delete this limit?", data: b}, err
}

func (h *handler) deleteLimit(ctx context.Context, v *view) (reply, error) {
	b, err := h.findLimit(ctx, v)
	if err == nil {
		err = h.Limits.Delete(ctx, b.Limit)
	}
	if err != nil {
		return reply{}, err
	}
	h.Logger.InfoContext(ctx, "dashboard: a limit was deleted", "key_id", b.KeyID, "model", b.Model, "unit", b.Unit, "per", b.Per)
	return redirect(v.To("budgets", "done", "deleted"))
}
