package price

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tollgate/tollgate/price/internal/name"
	"github.com/tollgate/tollgate/price/internal/sheet"
)

// List has the prices of models. It never changes, and is safe for concurrent use. The zero
// List knows no model.
type List struct {
	layers  []*layer // the top one first
	skipped []string
}

// layer is what one file holds.
type layer struct {
	// sections is keyed by canonical provider. Those of the built-in list are parsed on first use.
	sections map[string]func() *section
	// everywhere holds for every provider. It may be nil.
	everywhere *section
}

type section struct {
	models  map[string][]*entry
	rest    []*entry // of the model "*"
	longest int      // the length of the longest key of models
	markup  float64
}

// entry is a price, or an alias of which only the price's Region is used.
type entry struct {
	price Price
	alias sheet.Alias
	when  sheet.When
}

// Over returns a list that asks l first and base for the rest. The aliases of l can name the
// models of base, and its markup applies to them too.
func (l *List) Over(base *List) *List {
	return &List{layers: slices.Concat(l.layers, base.layers), skipped: slices.Concat(l.skipped, base.skipped)}
}

// Skipped names the entries of a LiteLLM list that were left out, each with the reason: it
// has no price, a plainly wrong one, or one in a unit that is not metered.
func (l *List) Skipped() []string { return slices.Clone(l.skipped) }

// Lookup returns the price that a model has at a provider now. It allocates nothing, once a
// provider's part of the built-in list has been used.
//
// Letter case does not matter. A name matches exactly, or with a date or version suffix, or
// with its provider's usual prefix; a newer model never gets an older one's price. With an
// empty or unknown provider, a name that clearly belongs to one maker has that maker's price.
// Self-hosted servers, such as "ollama" and "vllm", get no other provider's price.
func (l *List) Lookup(provider, model string) (Price, bool) {
	return l.LookupAt(provider, model, time.Time{})
}

// LookupAt is Lookup for the price at a given time, since some prices change on a date or
// with the time of day. The zero time means now.
func (l *List) LookupAt(provider, model string, at time.Time) (p Price, ok bool) {
	q := query{at: at}
	if !q.set(provider, model) {
		return p, false
	}
	markup, region := 1.0, ""
	for _, layer := range l.layers {
		e, layerMarkup := layer.find(&q)
		markup *= layerMarkup
		// An alias may lead to another in its own layer. The limit ends a loop.
		for hops := 0; e != nil && e.alias.Model != ""; hops++ {
			provider, region = cmp.Or(e.alias.Provider, provider), cmp.Or(region, e.price.Region)
			if hops == maxAliases || !q.set(provider, e.alias.Model) {
				return p, false
			}
			q.following = e
			e, _ = layer.find(&q)
		}
		if e != nil {
			p = e.price
			p.Region = cmp.Or(region, p.Region)
			if markup != 1 {
				p.Markup = markup
			}
			return p, true
		}
	}
	return p, false
}

// maxAliases is the longest chain of aliases that is followed within a layer.
const maxAliases = 8

// query is one lookup. It stays on the stack.
type query struct {
	provider       [name.Max]byte
	providerLength int
	model          name.Spellings
	// maker is the provider to ask in place of an unknown one.
	maker string
	at    time.Time
	// following is the alias that led here. It must not match its own target, as
	// "gpt-4o -> gpt-4o-2024-08-06" would.
	following *entry
}

// set reports whether the names are short enough to have a price.
func (q *query) set(provider, model string) bool {
	if len(provider) > name.Max || len(model) > name.Max {
		return false
	}
	canonical := name.AppendProvider(q.provider[:0], provider)
	q.providerLength = len(canonical)
	known := Builtin().layers[0].sections[string(canonical)] != nil || name.SelfHosted(canonical)
	q.model.Set(canonical, known, model)
	q.maker = ""
	if !known {
		q.maker = q.model.Maker()
	}
	return true
}

// find returns the layer's entry for a query, or nil, and the layer's markup in either case.
func (l *layer) find(q *query) (found *entry, markup float64) {
	sections := [...]*section{
		open(l.sections[string(q.provider[:q.providerLength])]),
		open(l.sections[q.maker]),
		l.everywhere,
	}
	var rest *entry
	for _, s := range sections {
		if s == nil {
			continue
		}
		markup = cmp.Or(markup, s.markup)
		if found == nil && len(s.models) > 0 {
			for entries := range name.Matches(&q.model, s.models, s.longest) {
				found = q.current(entries)
				if found != nil {
					break
				}
			}
			rest = cmp.Or(rest, q.current(s.rest))
		}
	}
	return cmp.Or(found, rest), cmp.Or(markup, 1)
}

func open(load func() *section) *section {
	if load == nil {
		return nil
	}
	return load()
}

// current returns the last entry that holds at the query's time, or nil.
func (q *query) current(entries []*entry) *entry {
	if slices.Contains(entries, q.following) {
		return nil
	}
	for _, e := range slices.Backward(entries) {
		if e.when == (sheet.When{}) {
			return e
		}
		if q.at.IsZero() {
			q.at = time.Now()
		}
		if e.when.Holds(q.at) {
			return e
		}
	}
	return nil
}

// Live holds a list that can be replaced while requests are being priced. The zero Live holds
// the built-in list. It is safe for concurrent use, and must not be copied.
type Live struct {
	list atomic.Pointer[List]
}

// Set replaces the list. Nil means the built-in one.
func (l *Live) Set(list *List) { l.list.Store(list) }

// Lookup is [List.Lookup] on the list that was set last.
func (l *Live) Lookup(provider, model string) (Price, bool) {
	return cmp.Or(l.list.Load(), Builtin()).Lookup(provider, model)
}

// BaseName returns a model's name without the date or version of a snapshot: "gpt-4o" for
// "gpt-4o-2024-08-06". It is for prices that are kept elsewhere than in a [List].
func BaseName(model string) string { return name.Base(model) }
