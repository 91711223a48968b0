package memory

import (
	"context"
	"slices"
	"time"

	"github.com/tollgate/tollgate/internal/keytree"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/internal/issuing"
)

// Admin returns the means to manage the store's tokens, those from [Store.Add]
// included. Its changes invalidate by themselves. While the store is disconnected,
// it fails with [tokenstore.ErrUnavailable].
func (s *Store) Admin() tokenstore.Admin { return admin{s} }

type admin struct{ store *Store }

// ready returns the error that a call to a database would fail with, if any.
func (a admin) ready(ctx context.Context) error {
	if !a.store.Available() {
		return tokenstore.ErrUnavailable
	}
	return ctx.Err()
}

func (a admin) Issue(ctx context.Context, grant tokenstore.Grant) (string, tokenstore.Token, error) {
	grant, err := issuing.Accept(grant)
	if err != nil {
		return "", tokenstore.Token{}, err
	}
	if err := a.ready(ctx); err != nil {
		return "", tokenstore.Token{}, err
	}
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	secret, token := a.issue(entry{}.withGrant(grant))
	return secret, token, nil
}

// issue stores the grant of e under a new secret. The caller holds the lock.
func (a admin) issue(e entry) (string, tokenstore.Token) {
	secret, hint := issuing.NewSecret()
	e.hint = hint
	return secret, a.store.insert(tokenstore.HashToken(secret), e).token()
}

func (a admin) List(ctx context.Context, under string) ([]tokenstore.Token, error) {
	if err := a.ready(ctx); err != nil {
		return nil, err
	}
	a.store.mu.RLock()
	defer a.store.mu.RUnlock()
	var tokens []tokenstore.Token
	for _, e := range a.store.entries {
		if e.live() && keytree.Under(e.row.KeyID, under) {
			tokens = append(tokens, e.token())
		}
	}
	issuing.Sort(tokens)
	return tokens, nil
}

func (a admin) Update(ctx context.Context, id string, grant tokenstore.Grant) error {
	grant, err := issuing.Accept(grant)
	if err != nil {
		return err
	}
	return a.change(ctx, id, func(hash tokenstore.Hash, e entry) bool {
		if !e.live() {
			return false
		}
		a.store.entries[hash] = e.withGrant(grant)
		return true
	})
}

func (a admin) Rotate(ctx context.Context, id string, overlap time.Duration) (secret string, token tokenstore.Token, err error) {
	if overlap < 0 {
		return "", token, issuing.ErrNegativeOverlap
	}
	err = a.change(ctx, id, func(hash tokenstore.Hash, e entry) bool {
		if !e.live() {
			return false
		}
		secret, token = a.issue(e)
		if end := issuing.Expiry(time.Now().Add(overlap)); end.Before(e.row.Expires) {
			e.row.Expires = end
			a.store.entries[hash] = e
		}
		return true
	})
	return secret, token, err
}

func (a admin) Revoke(ctx context.Context, id string) error {
	return a.change(ctx, id, func(hash tokenstore.Hash, _ entry) bool {
		a.store.remove(hash)
		return true
	})
}

// change calls apply with the token of an id, under the lock, and then invalidates
// that token. apply returns false if the token does not count as found.
func (a admin) change(ctx context.Context, id string, apply func(tokenstore.Hash, entry) bool) error {
	if err := a.ready(ctx); err != nil {
		return err
	}
	a.store.mu.Lock()
	hash, found := a.store.hashes[id]
	if found {
		found = apply(hash, a.store.entries[hash])
	}
	a.store.mu.Unlock()
	if !found {
		return tokenstore.ErrNotFound
	}
	a.store.Invalidate(tokenstore.Invalidation{Reason: tokenstore.ReasonNotify, Hash: hash})
	return nil
}

// withGrant returns e with another grant.
func (e entry) withGrant(grant tokenstore.Grant) entry {
	if !slices.Equal(grant.Models, e.models()) {
		e.row.Model, e.row.Models = issuing.RowModels("", grant.Models)
	}
	e.row.Provider, e.row.KeyID, e.row.Expires, e.name = grant.Provider, grant.KeyID, grant.Expires, grant.Name
	return e
}

// models returns the row's models as one list, whose first name is the default.
func (e entry) models() []string {
	list := slices.Collect(e.row.Models.All())
	if e.row.Model != "" && e.row.Model != e.row.Models.Default() {
		return slices.Insert(list, 0, e.row.Model)
	}
	return list
}

func (e entry) token() tokenstore.Token {
	return tokenstore.Token{ID: e.id, Hint: e.hint, Created: e.created, Grant: tokenstore.Grant{
		Models: e.models(), Provider: e.row.Provider, KeyID: e.row.KeyID, Name: e.name, Expires: e.row.Expires,
	}}
}
