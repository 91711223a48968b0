package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/limit"
)

// nearShare is the share of a limit from which it is near its end.
const nearShare = 0.8

type budgetsPage struct {
	Budgets []budget
	Pager   *pager
	// Reached and Near count the limits that are at their end, and near it.
	Reached, Near int
	// Shared has the resets of the limits above the viewer's own key id, which is all that they
	// may learn of those. The zero time is never.
	Shared []time.Time
}

// budget is a limit that the viewer may see.
type budget struct{ limit.Status }

// Share is how much of the limit is used. One of zero is used up from the start.
func (b budget) Share() float64 {
	if b.Max == 0 {
		return 1
	}
	return b.Used / b.Max
}

// Left is what remains of the limit.
func (b budget) Left() float64 { return b.Max - b.Used }

// State is "reached", "near" or empty.
func (b budget) State() string {
	switch share := b.Share(); {
	case share >= 1:
		return "reached"
	case share >= nearShare:
		return "near"
	default:
		return ""
	}
}

// Amount writes a quantity of the limit's unit.
func (b budget) Amount(n float64) string {
	if b.Unit == limit.USD {
		return money(n)
	}
	return count(n)
}

// Terms says what the limit allows: "$50.00 a month".
func (b budget) Terms() string {
	terms := b.Amount(b.Max)
	if b.Unit != limit.USD {
		terms += " " + string(b.Unit)
	}
	switch b.Per {
	case limit.Ever:
		return terms + " in all"
	case limit.Hour:
		return terms + " an hour"
	default:
		return terms + " a " + string(b.Per)
	}
}

// ToLimit links to a page about a limit.
func (v *view) ToLimit(page string, b budget) string {
	return v.To(page, "id", b.KeyID, "model", b.Model, "unit", string(b.Unit), "per", string(b.Per))
}

// checkLimitKey refuses what a limiter would, with an error that would look like an outage.
func checkLimitKey(keyID string) error {
	const longest = 1024
	if len(keyID) > longest || strings.ContainsFunc(keyID, unicode.IsControl) {
		return invalid("No limit can be on that key id: it is too long, or has a control character.")
	}
	return nil
}

// budgets returns the limits on the view's key, under it and above it, the fullest first.
func (h *handler) budgets(ctx context.Context, v *view) (page budgetsPage, _ error) {
	if err := checkLimitKey(v.Key); err != nil {
		return page, err
	}
	below, err := h.Limits.List(ctx, v.Key)
	if err != nil {
		return page, err
	}
	for _, status := range below {
		if keytree.Under(status.KeyID, v.Key) { // List tidies its argument, and so may take it for a wider one
			page.Budgets = append(page.Budgets, budget{status})
		}
	}
	if v.Key != "" {
		binding, err := h.Limits.Status(ctx, v.Key)
		if err != nil {
			return page, err
		}
		for _, status := range binding {
			switch {
			case !v.sees(status.KeyID):
				page.Shared = append(page.Shared, status.Resets)
			case status.KeyID != v.Key:
				page.Budgets = append(page.Budgets, budget{status})
			}
		}
	}
	slices.SortFunc(page.Shared, time.Time.Compare)
	page.Shared = slices.CompactFunc(page.Shared, time.Time.Equal)
	slices.SortStableFunc(page.Budgets, func(a, b budget) int { return cmp.Compare(b.Share(), a.Share()) })
	return page, nil
}

func (h *handler) showBudgets(ctx context.Context, v *view) (reply, error) {
	page, err := h.budgets(ctx, v)
	if err != nil {
		return reply{}, err
	}
	for _, b := range page.Budgets {
		switch b.State() {
		case "reached":
			page.Reached++
		case "near":
			page.Near++
		}
	}
	page.Budgets, page.Pager, err = pageOf(v, page.Budgets)
	return reply{template: "budgets", title: "Budgets", data: page}, err
}

func (h *handler) exportBudgets(ctx context.Context, v *view, file *csvFile) error {
	page, err := h.budgets(ctx, v)
	if err != nil {
		return err
	}
	return writeRows(file, []column[budget]{
		{"key_id", func(b *budget) string { return textCell(b.KeyID) }},
		{"model", func(b *budget) string { return textCell(b.Model) }},
		{"unit", func(b *budget) string { return textCell(string(b.Unit)) }},
		{"per", func(b *budget) string { return textCell(string(b.Per)) }},
		{"zone", func(b *budget) string { return textCell(cmp.Or(b.Zone, "UTC")) }},
		{"max", func(b *budget) string { return numberCell(b.Max) }},
		{"used", func(b *budget) string { return numberCell(b.Used) }},
		{"resets", func(b *budget) string { return v.timeCell(b.Resets) }},
	}, each(page.Budgets))
}
