package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/usagestore"
)

type tokenForm struct {
	*form
	// Existing is the token that is being changed, or nil for a new one.
	Existing *token
}

func (f tokenForm) reply(template, title string) (reply, error) {
	return reply{status: f.status, template: template, title: title, data: f}, nil
}

// grant reads the form, and notes on it what is wrong.
func (f tokenForm) grant(v *view) tokenstore.Grant {
	g := tokenstore.Grant{Name: f.Get("name"), KeyID: strings.TrimRight(f.Get("key"), "/"), Provider: f.Get("provider")}
	var before tokenstore.Grant
	if f.Existing != nil {
		before = f.Existing.Grant
	}
	switch {
	case f.Existing != nil && f.Get("key") == strings.TrimSpace(before.KeyID): // tidying must not move it to another key
		g.KeyID = before.KeyID
	case g.KeyID == "":
		f.reject("key", "Give a key id, so that the token's usage is billed to someone.")
	}
	for model := range strings.FieldsFuncSeq(f.Get("models"), func(r rune) bool { return r == ',' || r == '\n' }) {
		if model = strings.TrimSpace(model); model != "" && !slices.Contains(g.Models, model) {
			g.Models = append(g.Models, model)
		}
		if strings.Contains(model, " ") && !slices.Contains(before.Models, model) {
			f.reject("models", "Put commas between the models.")
		}
	}
	if len(g.Models) == 0 {
		f.reject("models", "Give at least one model, or * for all.")
	}

	switch days, err := strconv.ParseUint(f.Get("expires"), 10, 16); {
	case err == nil && days > 0:
		g.Expires = v.Now.AddDate(0, 0, int(days))
	case f.Get("expires") == "never":
		g.Expires = tokenstore.Never
	case f.Get("expires") == "keep" && f.Existing != nil:
		g.Expires = f.Existing.Expires
	case f.Get("expires") == "date":
		last, err := parseDay(f.Get("date"), v.Zone)
		if g.Expires = shift(last, usagestore.Day, 1); err != nil || !g.Expires.After(v.Now) {
			f.reject("date", "Give today's date or a later one, written like "+v.Now.Format(time.DateOnly)+".")
		}
	default:
		f.reject("expires", "Choose when the token expires.")
	}
	return g
}

// readGrant returns the grant of a form, and whether a token can have it.
func (h *handler) readGrant(v *view, f tokenForm) (tokenstore.Grant, bool) {
	g := f.grant(v)
	if err := g.Validate(); err != nil && f.Problem == "" {
		h.fail(v, f.form, err)
	}
	return g, f.Problem == ""
}

func (h *handler) askIssue(_ context.Context, v *view) (reply, error) {
	return tokenForm{form: formOf("key", v.Key, "expires", "90")}.reply("token", "Issue a token")
}

func (h *handler) issue(ctx context.Context, v *view) (reply, error) {
	f := tokenForm{form: v.submitted()}
	if grant, ok := h.readGrant(v, f); ok {
		if !h.sentForms.claim(f.form) {
			return reply{}, errSentTwice
		}
		secret, issued, err := h.Tokens.Issue(ctx, grant)
		if err == nil {
			h.Logger.InfoContext(ctx, "dashboard: a token was issued", "id", issued.ID, "key_id", issued.KeyID)
			return h.reveal(v, secret, issued)
		}
		h.fail(v, f.form, err)
	}
	return f.reply("token", "Issue a token")
}

func (h *handler) askEdit(ctx context.Context, v *view) (reply, error) {
	t, err := h.findToken(ctx, v)
	if err != nil {
		return reply{}, err
	}
	f := formOf("name", t.Name, "key", t.KeyID, "models", strings.Join(t.Models, ", "), "provider", t.Provider, "expires", "keep")
	return tokenForm{f, t}.reply("token", "Change a token")
}

func (h *handler) edit(ctx context.Context, v *view) (reply, error) {
	t, err := h.findToken(ctx, v)
	if errors.Is(err, tokenstore.ErrNotFound) {
		return reply{}, err
	}
	f := tokenForm{v.submitted(), cmp.Or(t, &token{})}
	if err != nil {
		h.fail(v, f.form, err)
	} else if grant, ok := h.readGrant(v, f); ok {
		if err = h.Tokens.Update(ctx, t.ID, grant); err == nil {
			h.Logger.InfoContext(ctx, "dashboard: a token was changed", "id", t.ID, "key_id", grant.KeyID)
			return redirect(v.To("tokens", "done", "changed"))
		}
		h.fail(v, f.form, err)
	}
	return f.reply("token", "Change a token")
}

func (h *handler) askRotate(ctx context.Context, v *view) (reply, error) {
	t, err := h.findToken(ctx, v)
	if err != nil {
		return reply{}, err
	}
	return tokenForm{formOf("overlap", "1h"), t}.reply("rotate-token", "Rotate this token?")
}

func (h *handler) rotate(ctx context.Context, v *view) (reply, error) {
	f := v.submitted()
	overlap, err := time.ParseDuration(f.Get("overlap"))
	if err != nil || overlap < 0 {
		return reply{}, invalid("%q is not a time for which the old secret can go on working, such as 0s or 24h.", f.Get("overlap"))
	}
	if !h.sentForms.claim(f) {
		return reply{}, errSentTwice
	}
	secret, issued, err := h.Tokens.Rotate(ctx, v.Param("id"), overlap)
	if err != nil {
		return reply{}, err
	}
	h.Logger.InfoContext(ctx, "dashboard: a token was rotated", "id", v.Param("id"), "new_id", issued.ID, "key_id", issued.KeyID)
	return h.reveal(v, secret, issued)
}

func (h *handler) askRevoke(ctx context.Context, v *view) (reply, error) {
	t, err := h.findToken(ctx, v)
	return reply{template: "revoke-token", title: "Revoke this token?", data: t}, err
}

func (h *handler) revoke(ctx context.Context, v *view) (reply, error) {
	if err := h.Tokens.Revoke(ctx, v.Param("id")); err != nil {
		return reply{}, err
	}
	h.Logger.InfoContext(ctx, "dashboard: a token was revoked", "id", v.Param("id"))
	return redirect(v.To("tokens", "done", "revoked"))
}

type secretPage struct {
	Token        token
	Secret, Curl string
	NeedsModel   bool // the token has only patterns, and so none to name in Curl
}

// reveal shows a secret in the answer to the form itself. After a redirect it would have to wait
// somewhere, and the next request might go to another server.
func (h *handler) reveal(v *view, secret string, issued tokenstore.Token) (reply, error) {
	origin := v.request.Header.Get("Origin") // the browser's view, whatever lies between it and us
	if !strings.HasPrefix(origin, "http") {
		if origin = "http://" + v.request.Host; v.request.TLS != nil {
			origin = "https://" + v.request.Host
		}
	}
	name := tokenstore.NewModels(issued.Models...).Default()
	model, _ := json.Marshal(cmp.Or(name, "MODEL")) // a string cannot fail
	curl := fmt.Sprintf("curl %s \\\n  -H %s \\\n  -H 'Content-Type: application/json' \\\n  -d %s",
		shellQuote(cmp.Or(h.ProxyURL, origin)+"/v1/chat/completions"), shellQuote("Authorization: Bearer "+secret),
		shellQuote(`{"model":`+string(model)+`,"messages":[{"role":"user","content":"Hello"}]}`))
	return show("secret", "Copy your new token", secretPage{token{issued, v}, secret, curl, name == ""})
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
