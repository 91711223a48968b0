package dashboard

import (
	"context"
	"time"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
)

// request is an event, for a page.
type request struct {
	*usagestore.Event
	Link                string
	Estimated, Unpriced bool
}

func newRequest(v *view, e *usagestore.Event) request {
	// The link has the time, since an id may have been used twice, and another writer's row may have none.
	return request{e, v.To("request", "id", e.RequestID, "at", v.timeCell(e.CreatedAt)), isEstimated(e), isUnpriced(e)}
}

func isEstimated(e *usagestore.Event) bool { return e.ErrorType == meter.UsageEstimated }

// isUnpriced leaves out a request that used no model, and a cost that Perl has written without a Pricing.
func isUnpriced(e *usagestore.Event) bool {
	return e.Pricing == "" && e.CostTotalUSD == 0 && (e.TotalTokens > 0 || e.OK && e.Model != "")
}

type requestPage struct {
	request
	Bill bill
}

func (h *handler) findRequest(ctx context.Context, v *view) (*usagestore.Event, error) {
	f := usagestore.Filter{Under: v.Key, RequestID: v.Param("id"), NewestFirst: true, Limit: pageSize}
	at, err := v.timeParam("at")
	switch {
	case err != nil:
		return nil, err
	case !at.IsZero():
		f.Since, f.Until = at, at.Add(time.Microsecond)
	case f.RequestID == "":
		return nil, notFound("The address names no request.")
	}
	for e, err := range h.Usage.Events(ctx, f) {
		if err != nil || f.RequestID != "" || e.RequestID == "" {
			return &e, err
		}
	}
	return nil, notFound("There is no such request among those that you can see.")
}

func (h *handler) showRequest(ctx context.Context, v *view) (reply, error) {
	e, err := h.findRequest(ctx, v)
	if err != nil {
		return reply{}, err
	}
	return show("request", "Request", requestPage{newRequest(v, e), newBill(e)})
}

func (h *handler) exportRequest(ctx context.Context, v *view, file *csvFile) error {
	e, err := h.findRequest(ctx, v)
	if err != nil {
		return err
	}
	return writeRows(file, v.eventColumns(), each([]usagestore.Event{*e}))
}
