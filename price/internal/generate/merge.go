package main

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/price/internal/name"
	"github.com/tollgate/tollgate/price/internal/sheet"
)

// merge returns the models of both lists, each with rows of its own. The first list decides
// a price. The second adds detail where it agrees on that price, and the models that the
// first lacks.
func merge(first, second *sheet.Sheet) *sheet.Sheet {
	merged := &sheet.Sheet{}
	for _, list := range []*sheet.Sheet{first, second} {
		for provider := range list.Sections {
			merged.Section(provider)
		}
	}
	for provider, section := range merged.Sections {
		m := merger{provider, first.Section(provider).Models, second.Section(provider).Models}
		// The first list has Claude under Google, which the second has under Vertex AI alone.
		details := m
		if provider == "google" {
			details.second = maps.Clone(second.Section("vertex").Models)
			maps.Copy(details.second, m.second)
		}
		siblings := details.siblings()

		for _, model := range slices.Concat(slices.Collect(maps.Keys(m.first)), slices.Collect(maps.Keys(m.second))) {
			known := m.matches(model, m.first)
			if len(known) == 0 || m.secondIsMoreExact(model, known[0]) {
				section.Models[model] = clone(m.second[model])
				continue
			}
			// The second list often has a model's tiers under its undated name alone.
			rows, enriched := clone(known[0]), false
			for _, donor := range m.matches(model, details.second) {
				enriched = enrich(rows, donor[0]) || enriched
			}
			if sibling := siblings[known[0][0]]; !enriched && sibling != nil {
				enrich(rows, sibling)
			}
			section.Models[model] = rows
		}
	}
	return merged
}

// merger holds one provider's models from both lists.
type merger struct {
	provider      string
	first, second map[string][]*sheet.Row
}

// matches returns the rows under each spelling of a model, in the order that a List tries them.
func (m merger) matches(model string, models map[string][]*sheet.Row) [][]*sheet.Row {
	var spellings name.Spellings
	spellings.Set([]byte(m.provider), true, model)
	return slices.Collect(name.Matches(&spellings, models, name.Max))
}

// secondIsMoreExact reports whether the second list has a price of its own for a name that the
// first lumps together with cheaper ones: the original gpt-4o, and Bedrock's models in Europe
// and Asia. Claude costs the same in all of those regions.
func (m merger) secondIsMoreExact(model string, rows []*sheet.Row) bool {
	abroad := (strings.HasPrefix(model, "eu.") || strings.HasPrefix(model, "apac.")) && !strings.Contains(model, "claude")
	return (abroad || model == "gpt-4o-2024-05-13") && m.second[model] != nil && !agreesEver(rows, m.second[model][0])
}

// siblings returns, for a price of the first list, the second list's row for one of the names
// that share it: the first by alphabet that agrees.
func (m merger) siblings() map[*sheet.Row]*sheet.Row {
	siblings := map[*sheet.Row]*sheet.Row{}
	for _, model := range slices.Sorted(maps.Keys(m.second)) {
		known, donor := m.matches(model, m.first), m.second[model][0]
		if len(known) > 0 && siblings[known[0][0]] == nil && agreesEver(known[0], donor) {
			siblings[known[0][0]] = donor
		}
	}
	return siblings
}

func agrees(a, b *sheet.Row) bool {
	same := func(key string) bool { return math.Abs(a.Rates[key]-b.Rates[key]) <= 1e-6*a.Rates[key] }
	return same("input") && same("output")
}

// agreesEver allows for the second list's lack of dates: it may have any period's price.
func agreesEver(rows []*sheet.Row, other *sheet.Row) bool {
	return slices.ContainsFunc(rows, func(row *sheet.Row) bool { return agrees(row, other) })
}

// enrich adds to rows what only the donor has, if the donor agrees with them, and reports
// whether it does.
func enrich(rows []*sheet.Row, donor *sheet.Row) bool {
	if !agreesEver(rows, donor) {
		return false
	}
	hasLong := slices.ContainsFunc(rows, func(row *sheet.Row) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(row.Rates)), isLong)
	})
	for _, row := range rows {
		for key, value := range donor.Rates {
			_, has := row.Rates[key]
			if has || hasLong && isLong(key) {
				continue
			}
			if agrees(row, donor) || outlastsPriceChange(key) {
				row.Rates[key] = value
			}
		}
	}
	return true
}

func isLong(key string) bool { return strings.Contains(key, "@") }

// outlastsPriceChange reports whether a number still holds when a model's token prices change.
func outlastsPriceChange(key string) bool {
	kind, _, _ := strings.Cut(key, ".")
	return slices.Contains([]string{"tier", "region", "fast", "max_output", "web_search", "web_search_prompt"}, kind)
}

func clone(rows []*sheet.Row) []*sheet.Row {
	clones := make([]*sheet.Row, len(rows))
	for i, row := range rows {
		clones[i] = new(*row)
		clones[i].Rates = maps.Clone(row.Rates)
	}
	return clones
}
