package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

const (
	// pageTimeout bounds a page, with its wait for a turn.
	pageTimeout = 15 * time.Second
	// maxFormBytes bounds the body of a form.
	maxFormBytes = 64 << 10
)

var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	// Under no-referrer, browsers would send "Origin: null" with our own forms.
	"Referrer-Policy": "same-origin",
}

type handler struct {
	Config
	routes  map[string]route
	origins http.CrossOriginProtection

	pages, exports gate
	sentForms      nonces
}

// route is a page. One that takes a form is for admins alone.
type route struct {
	section string // of the navigation
	show    action
	submit  action
	export  func(context.Context, *view, *csvFile) error
}

// action does the work of a request. Its reply is written after it has given up its turn, so that
// a slow client holds nobody up.
type action func(context.Context, *view) (reply, error)

// New returns the dashboard. It does no I/O, and starts nothing that would need closing.
func New(config Config) (http.Handler, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, fmt.Errorf("dashboard: %w", err)
	}
	h := &handler{Config: config, pages: gate{width: 2}, exports: gate{width: 1}}
	h.routes = map[string]route{
		"":         {section: "usage", show: h.showUsage, export: h.exportUsage},
		"requests": {section: "requests", show: h.showRequests, export: h.exportRequests},
		"request":  {section: "requests", show: h.showRequest, export: h.exportRequest},
	}
	if h.Limits != nil {
		h.routes["budgets"] = route{section: "budgets", show: h.showBudgets, export: h.exportBudgets}
		h.routes["set-limit"] = route{section: "budgets", show: h.askLimit, submit: h.setLimit}
		h.routes["delete-limit"] = route{section: "budgets", show: h.askDeleteLimit, submit: h.deleteLimit}
	}
	if h.Tokens != nil {
		h.routes["tokens"] = route{section: "tokens", show: h.showTokens, export: h.exportTokens}
		h.routes["issue-token"] = route{section: "tokens", show: h.askIssue, submit: h.issue}
		h.routes["edit-token"] = route{section: "tokens", show: h.askEdit, submit: h.edit}
		h.routes["rotate-token"] = route{section: "tokens", show: h.askRotate, submit: h.rotate}
		h.routes["revoke-token"] = route{section: "tokens", show: h.askRevoke, submit: h.revoke}
	}
	return h, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range securityHeaders {
		w.Header().Set(name, value)
	}
	access := h.Access(r)
	if access == (Access{}) {
		http.Error(w, "You are not signed in, or may not see this dashboard.", http.StatusForbidden)
		return
	}
	v := h.newView(r, access)
	if name := v.Param("asset"); name != "" && v.reads() {
		serveAsset(w, r, name)
		return
	}
	answer, err := h.answer(w, v)
	if err != nil {
		answer = h.explain(v, err)
	}
	if err := answer.write(w, v); err != nil {
		h.Logger.Error("dashboard: a page cannot be rendered", "page", answer.template, "error", err)
		http.Error(w, "This page cannot be shown.", http.StatusInternalServerError)
	}
}

// answer checks that the request may have its page, and makes it.
func (h *handler) answer(w http.ResponseWriter, v *view) (reply, error) {
	page, found := h.routes[v.Param("page")]
	v.Section = page.section
	act := page.show
	switch {
	case !found:
		return reply{}, notFound("There is no such page.")
	case (page.submit != nil || !v.reads()) && !v.Admin:
		return reply{}, forbidden("Only an admin can change tokens and limits.")
	case v.reads():
	case v.request.Method != http.MethodPost || page.submit == nil:
		w.Header().Set("Allow", "GET, HEAD")
		if page.submit != nil {
			w.Header().Set("Allow", "GET, HEAD, POST")
		}
		return reply{}, &problem{http.StatusMethodNotAllowed, "Not possible here", "This page does not take that method."}
	case h.origins.Check(v.request) != nil:
		return reply{}, forbidden("The form was sent from another site, so nothing has been changed.")
	default:
		v.request.Body = http.MaxBytesReader(w, v.request.Body, maxFormBytes)
		if err := v.request.ParseForm(); err != nil {
			return reply{}, invalid("The form is malformed, or larger than %d KB.", maxFormBytes>>10)
		}
		act = page.submit
	}
	if err := v.parse(); err != nil {
		return reply{}, err
	}
	if v.Param("format") == "csv" && page.export != nil {
		return reply{}, h.export(w, v, page)
	}

	ctx, cancel := context.WithTimeout(v.request.Context(), pageTimeout)
	defer cancel()
	leave, err := h.pages.enter(ctx, v.line())
	if err != nil {
		return reply{}, err
	}
	defer leave()
	return act(ctx, v)
}
