package meter

import (
	"cmp"
	"slices"

	"github.com/tollgate/tollgate/internal/dialect"
	"github.com/tollgate/tollgate/internal/response"
	"github.com/tollgate/tollgate/price"
	"github.com/tollgate/tollgate/usagestore"
)

// quote is the price of a model, if one was found.
type quote struct {
	price price.Price
	found bool
	model string // the name under which it was
	own   bool   // it is from Config.Price
}

// findPrice returns the price of the model that answered.
func (d *draft) findPrice() quote {
	served, requested := d.usage.Model, d.inbound.Model
	if d.inbound.Route.Dialect.PriceRequested {
		served, requested = requested, served
	}
	// A client must not get a model for free by spelling it in the API's other way.
	name, other := d.inbound.Route.Dialect.Spell(d.inbound.Model)
	return d.lookUp(d.attribution.Provider, &d.event, []string{d.attribution.Model, served, requested, name, other, d.attribution.RequestedModel}, served, requested)
}

// lookUp asks Config.Price, and then Config.ListPrice, for each of the names and then for each of
// the snapshots without its date. event is logged with a panic, and is nil before the request has run.
func (x *exchange) lookUp(provider string, event *usagestore.Event, names []string, snapshots ...string) (q quote) {
	m := x.meter
	m.guard("Price", event, func() {
		for i, lookup := range [...]func(provider, model string) (Price, bool){m.config.Price, m.config.ListPrice} {
			for j := 0; lookup != nil && j < len(names)+len(snapshots); j++ {
				var name string
				if j < len(names) {
					name = names[j]
				} else {
					name = price.BaseName(snapshots[j-len(names)])
				}
				if name == "" || slices.Contains(names[:min(j, len(names))], name) {
					continue
				}
				p, ok := lookup(provider, name)
				if !ok {
					continue
				}
				if err := p.Validate(); err != nil {
					m.noteInvalidPrice(provider, name, err)
					continue
				}
				q = quote{price: p, found: true, model: name, own: i == 0}
				return
			}
		}
	})
	return q
}

// setCosts sets the event's costs and its Pricing.
func (d *draft) setCosts(main *quote) {
	e, u := &d.event, &d.usage
	switch {
	case !main.own && u.HasCost && (u.Cost > 0 || !d.estimated):
		e.CostTotalUSD = u.Cost * cmp.Or(main.price.Markup, 1)
		e.Pricing = explainStated(u.Cost, main.price.Markup)
		return
	case !main.found:
		d.unpriced = &e.Model
		return
	}

	u.Region = cmp.Or(u.Region, d.attribution.Region)
	var total price.Bill
	if !u.Free {
		total = price.Cost(main.price, u.Usage)
	}
	explanation := explain(main, e.Model, u, &total)
	for _, step := range u.Steps {
		model, cost := d.addStep(&total, main, step)
		explanation.step(model, cost)
	}

	e.CostInputUSD, e.CostOutputUSD, e.CostTotalUSD = total.Input, total.Output, total.Total
	e.CostCacheReadUSD = measured(total.CacheRead, e.CachedTokens != nil)
	e.CostCacheWriteUSD = measured(total.CacheWrite, e.CacheWriteTokens != nil)
	e.Pricing = explanation.String()
}

// addStep adds the cost of a step to total, and returns it with the model whose price it has.
// A step on a model without a price is charged as the main one, since it was not free.
func (d *draft) addStep(total *price.Bill, main *quote, step response.Step) (model string, cost float64) {
	if step.Image {
		step.Model = cmp.Or(d.inbound.ImageModel, dialect.DefaultImageModel)
	}
	q := *main
	if step.Model != "" && step.Model != d.usage.Model {
		q = d.lookUp(d.attribution.Provider, &d.event, []string{step.Model}, step.Model)
		if !q.found {
			q, d.unpriced = *main, &step.Model
		}
	}
	if !step.Image {
		step.Tier, step.Region = d.usage.Tier, d.usage.Region
		step.Fast = d.usage.Fast && q.model == main.model
	}
	q.price.Request = 0 // which the main model's work has paid

	bill := price.Cost(q.price, step.Usage)
	total.Input, total.Output = total.Input+bill.Input, total.Output+bill.Output
	total.CacheRead, total.CacheWrite = total.CacheRead+bill.CacheRead, total.CacheWrite+bill.CacheWrite
	total.Total += bill.Total
	return q.model, bill.Total
}
