package dashboard

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/tokenstore"
)

type tokensPage struct {
	Tokens []token
	Pager  *pager
}

// token is a token, for a page.
type token struct {
	tokenstore.Token
	view *view
}

// Lasts reports whether the token never expires.
func (t token) Lasts() bool { return !t.Expires.Before(tokenstore.Never) }

// ExpiresSoon reports whether the token has less than a week left.
func (t token) ExpiresSoon() bool { return t.Expires.Before(t.view.Now.AddDate(0, 0, 7)) }

// LastDay is the last on which the token works.
func (t token) LastDay() string { return t.view.Day(t.Expires.Add(-time.Nanosecond)) }

// Expiry says in full when the token expires.
func (t token) Expiry() string {
	if t.Lasts() {
		return "never"
	}
	return t.view.Until(t.Expires) + ", on " + t.view.Minute(t.Expires)
}

// tokens returns those under the view's key.
func (h *handler) tokens(ctx context.Context, v *view) ([]token, error) {
	listed, err := h.Tokens.List(ctx, v.Key)
	tokens := make([]token, 0, len(listed))
	for _, t := range listed {
		if keytree.Under(t.KeyID, v.Key) { // an Admin may tidy its argument, and so take it for a wider one
			tokens = append(tokens, token{t, v})
		}
	}
	return tokens, err
}

// findToken returns the token that the URL names.
func (h *handler) findToken(ctx context.Context, v *view) (*token, error) {
	tokens, err := h.tokens(ctx, v)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(tokens, func(t token) bool { return t.ID == v.Param("id") })
	if i < 0 {
		return nil, tokenstore.ErrNotFound
	}
	return &tokens[i], nil
}

func (h *handler) showTokens(ctx context.Context, v *view) (reply, error) {
	tokens, err := h.tokens(ctx, v)
	if err != nil {
		return reply{}, err
	}
	var page tokensPage
	page.Tokens, page.Pager, err = pageOf(v, tokens)
	return reply{template: "tokens", title: "Tokens", data: page}, err
}

func (h *handler) exportTokens(ctx context.Context, v *view, file *csvFile) error {
	tokens, err := h.tokens(ctx, v)
	if err != nil {
		return err
	}
	return writeRows(file, []column[token]{
		{"id", func(t *token) string { return textCell(t.ID) }},
		{"name", func(t *token) string { return textCell(t.Name) }},
		{"key_id", func(t *token) string { return textCell(t.KeyID) }},
		{"models", func(t *token) string { return textCell(strings.Join(t.Models, ",")) }},
		{"provider", func(t *token) string { return textCell(t.Provider) }},
		{"hint", func(t *token) string { return textCell(t.Hint) }},
		{"created", func(t *token) string { return v.timeCell(t.Created) }},
		{"expires", func(t *token) string {
			if t.Lasts() {
				return "never"
			}
			return v.timeCell(t.Expires)
		}},
	}, each(tokens))
}
