package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/usagestore"
)

// problem is an error that a user may read. The text of any other goes to the log alone, since it
// may name hosts, tables or other people's keys.
type problem struct {
	Status         int
	Title, Message string
}

func (p *problem) Error() string { return p.Message }

func invalid(format string, args ...any) error {
	return &problem{http.StatusBadRequest, "That cannot be shown", fmt.Sprintf(format, args...)}
}

func forbidden(message string) error { return &problem{http.StatusForbidden, "Not allowed", message} }

func notFound(message string) *problem { return &problem{http.StatusNotFound, "Not found", message} }

// explain returns the page for an error.
func (h *handler) explain(v *view, err error) reply {
	p := h.problemOf(v, err)
	return reply{status: p.Status, template: "problem", title: p.Title, data: p}
}

func (h *handler) problemOf(v *view, err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	switch {
	case errors.Is(err, tokenstore.ErrNotFound):
		return notFound("There is no such token. It may have expired, or been revoked.")
	case errors.Is(err, limit.ErrNotFound):
		return notFound("There is no such limit. It may have been deleted.")
	case errors.Is(err, usagestore.ErrPruned):
		return &problem{http.StatusGone, "No longer stored", "The requests of that time have been pruned, and the sums that were kept cannot answer this. Choose a later range."}
	}
	if v.request.Context().Err() == nil { // or else the user has only left
		h.Logger.Error("dashboard: a store has failed", "page", v.Param("page"), "error", err)
	}
	switch {
	case !v.reads():
		return &problem{http.StatusServiceUnavailable, "The database is not answering", "The database did not confirm the change. Check the list before you try again."}
	case errors.Is(err, context.DeadlineExceeded):
		return &problem{http.StatusServiceUnavailable, "The database is too slow", "It did not answer in time. Try again, or choose a shorter range."}
	default:
		return &problem{http.StatusServiceUnavailable, "The database is not answering", "It is down, or has not been set up for this page. The server's log has the cause."}
	}
}
