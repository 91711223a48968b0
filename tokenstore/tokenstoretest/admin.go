package tokenstoretest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
)

// AdminFixture is an admin without tokens, and a store that reads what it writes.
type AdminFixture struct {
	Admin tokenstore.Admin
	Store tokenstore.TokenStore
	// Insert stores a row of one Model without the admin, as plain SQL would. Leave
	// it nil if tokens have no other way in.
	Insert func(tokenstore.Hash, tokenstore.Row)
}

// RunAdmin checks each rule of [tokenstore.Admin] in a subtest, on a fresh fixture
// from setUp.
func RunAdmin(t *testing.T, setUp func(*testing.T) AdminFixture) {
	t.Helper()
	for _, rule := range []struct {
		name  string
		check func(*adminSuite)
	}{
		{"an issued token is listed and found with its grant", (*adminSuite).issued},
		{"a bad grant gets an error that names the field", (*adminSuite).badGrants},
		{"a list has the unexpired tokens under a key id", (*adminSuite).listed},
		{"an update replaces the grant", (*adminSuite).updated},
		{"a rotation keeps the grant and ends the old token", (*adminSuite).rotated},
		{"each change evicts only its own token", (*adminSuite).evictions},
		{"an unknown, revoked or expired id is not found", (*adminSuite).notFound},
		{"a plain name with a star never becomes a pattern by itself", (*adminSuite).plainStar},
		{"a cancelled call changes nothing", (*adminSuite).cancelled},
		{"concurrent calls lose no token", (*adminSuite).concurrent},
	} {
		t.Run(rule.name, func(t *testing.T) { rule.check(&adminSuite{T: t, AdminFixture: setUp(t)}) })
	}
}

func (s *adminSuite) issued() {
	for _, c := range []struct {
		models []string
		want   tokenstore.Row
	}{
		{[]string{"a"}, tokenstore.Row{Model: "a"}},
		{[]string{"b*", `a "{é}'\`, "NULL"}, tokenstore.Row{Model: `a "{é}'\`, Models: tokenstore.NewModels("b*", `a "{é}'\`, "NULL")}},
		{[]string{"b*", "c*"}, tokenstore.Row{Models: tokenstore.NewModels("b*", "c*")}},
		{[]string{"*"}, tokenstore.Row{Models: tokenstore.NewModels("*")}},
	} {
		grant := tokenstore.Grant{Models: c.models, Provider: "p'", KeyID: "acme/o'neil", Name: "; --", Expires: tokenstore.Never}
		secret, token := s.issue(grant)
		s.wantGrant(token.Grant, grant)
		s.wantListed(token)
		c.want.Provider, c.want.KeyID, c.want.Expires = grant.Provider, grant.KeyID, grant.Expires
		s.wantRow(secret, c.want)

		const shortest = 22 // characters that can hold 128 bits
		if len(secret) < shortest || len(token.Hint) != 4 || !strings.HasSuffix(secret, token.Hint) || token.ID == "" || token.Created.IsZero() {
			s.Errorf("Issue = a secret of %d characters, %+v", len(secret), token)
		}
		if text := fmt.Sprintf("%+v", token); strings.Contains(text, secret) || strings.Contains(text, tokenstore.HashToken(secret).Hex()[:12]) {
			s.Error("the token shows its secret or its hash")
		}
	}
}

func (s *adminSuite) badGrants() {
	_, token := s.issue(grantOf("k"))
	for field, spoilers := range map[string][]func(*tokenstore.Grant){
		"Models": {
			func(g *tokenstore.Grant) { g.Models = nil },
			func(g *tokenstore.Grant) { g.Models = []string{"a", ""} },
		},
		"Expires": {func(g *tokenstore.Grant) { g.Expires = time.Time{} }},
		"KeyID": {
			func(g *tokenstore.Grant) { g.KeyID = "a//b" },
			func(g *tokenstore.Grant) { g.KeyID = "/a" },
			func(g *tokenstore.Grant) { g.KeyID = "a/" },
		},
	} {
		for _, spoil := range spoilers {
			grant := grantOf("k")
			spoil(&grant)
			_, _, issueErr := s.Admin.Issue(s.Context(), grant)
			for _, err := range []error{issueErr, s.Admin.Update(s.Context(), token.ID, grant)} {
				if err == nil || !strings.Contains(err.Error(), field) {
					s.Errorf("%+v got the error %v, which does not name %s", grant, err, field)
				}
			}
		}
	}
	s.wantListed(token)
	s.wantKeyIDs("", "k")
}

func (s *adminSuite) listed() {
	all := []string{"", "Acme", "a%", "a_me", "a_me/x", "acme", "acme-x", "acme/search", "acme/search/alice", "acme/é", "acme0", "acme2"}
	for _, keyID := range slices.Backward(all) {
		s.issue(grantOf(keyID))
	}
	s.issueExpired("acme/gone")

	s.wantKeyIDs("", all...)
	s.wantKeyIDs("acme", "acme", "acme/search", "acme/search/alice", "acme/é")
	s.wantKeyIDs("acme/search/alice", "acme/search/alice")
	s.wantKeyIDs("a_me", "a_me", "a_me/x")
	s.wantKeyIDs("a%", "a%")
	s.wantKeyIDs("acme/sea")
	s.wantKeyIDs("/")
}

func (s *adminSuite) updated() {
	secret, token := s.issue(grantOf("k"))
	for i, models := range [][]string{{"a", "b*"}, {"a", "b*"}, {"a", "c"}, {"b*"}, {"a"}, {"d"}} {
		token.Grant = tokenstore.Grant{Models: models, KeyID: fmt.Sprint("k", i), Name: fmt.Sprint(i), Expires: token.Expires.Add(time.Hour)}
		s.must(s.Admin.Update(s.Context(), token.ID, token.Grant))
		s.wantListed(token)

		list := tokenstore.NewModels(models...)
		want := tokenstore.Row{Model: list.Default(), Models: list, KeyID: token.KeyID, Expires: token.Expires}
		if list == tokenstore.NewModels(want.Model) {
			want.Models = tokenstore.Models{}
		}
		s.wantRow(secret, want)
	}
}

func (s *adminSuite) rotated() {
	grant := grantOf("k")
	grant.Models, grant.Name = []string{"b*", "a"}, "name"
	for _, overlap := range []time.Duration{0, time.Minute, 1000 * time.Hour} {
		oldSecret, old := s.issue(grant)
		before, _ := s.lookUp(oldSecret)
		secret, token, err := s.Admin.Rotate(s.Context(), old.ID, overlap)
		s.must(err)
		if secret == oldSecret || token.ID == old.ID || !strings.HasSuffix(secret, token.Hint) {
			s.Errorf("Rotate = %+v, which is no new token", token)
		}
		s.wantGrant(token.Grant, grant)
		s.wantListed(token)
		s.wantRow(secret, before)

		after, found := s.lookUp(oldSecret)
		shortened := after.Expires.Before(grant.Expires)
		if found != (overlap > 0) || after.Expires.After(grant.Expires) || shortened != (overlap < time.Hour) {
			s.Errorf("after an overlap of %v, the old token: found %t, expires %v", overlap, found, after.Expires)
		}
		if _, _, err := s.Admin.Rotate(s.Context(), token.ID, -time.Second); err == nil {
			s.Error("Rotate took a negative overlap")
		}
	}
}

func (s *adminSuite) evictions() {
	s.issue(grantOf("bystander"))
	for name, change := range s.changes() {
		secret, token := s.issue(grantOf("k"))
		s.must(s.Store.Poll(s.Context()))
		heard := record(s.Store)
		s.must(change(s.Context(), token.ID))
		s.must(s.Store.Poll(s.Context()))
		want := []tokenstore.Invalidation{{Reason: tokenstore.ReasonNotify, Hash: tokenstore.HashToken(secret)}}
		if got := slices.Compact(heard()); !slices.Equal(got, want) {
			s.Errorf("%s sent %d invalidations; want that of its token alone", name, len(got))
		}
	}
}

func (s *adminSuite) notFound() {
	secret, revoked := s.issue(grantOf("k"))
	s.must(s.Admin.Revoke(s.Context(), revoked.ID))
	if _, found := s.lookUp(secret); found {
		s.Error("a revoked token is found")
	}
	liveSecret, _ := s.issue(grantOf("live"))
	expired := s.issueExpired("k")
	for name, change := range s.changes() {
		ids := []string{"", "'; --\x00", liveSecret, revoked.ID}
		if name != "Revoke" {
			ids = append(ids, expired.ID)
		}
		for i, id := range ids {
			if err := change(s.Context(), id); !errors.Is(err, tokenstore.ErrNotFound) || strings.Contains(err.Error(), liveSecret) {
				s.Errorf("%s of id number %d: want just ErrNotFound", name, i)
			}
		}
	}
	s.wantKeyIDs("", "live")
}

func (s *adminSuite) plainStar() {
	if s.Insert == nil {
		s.Skip("the fixture has no Insert")
	}
	row := tokenstore.Row{Model: "gpt-*", KeyID: "k", Expires: grantOf("").Expires}
	s.Insert(tokenstore.HashToken("inserted"), row)
	s.wantKeyIDs("k", "k")
	token := s.list("k")[0]

	token.Provider, row.Provider = "p", "p"
	s.must(s.Admin.Update(s.Context(), token.ID, token.Grant))
	s.wantRow("inserted", row)
	secret, _, err := s.Admin.Rotate(s.Context(), token.ID, 0)
	s.must(err)
	s.wantRow(secret, row)
}

func (s *adminSuite) cancelled() {
	_, token := s.issue(grantOf("k"))
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	for name, change := range s.changes() {
		if err := change(ctx, token.ID); !errors.Is(err, context.Canceled) {
			s.Errorf("%s = %v; want the context's error", name, err)
		}
	}
	s.wantListed(token)
}

func (s *adminSuite) concurrent() {
	const callers = 12
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			_, token, err := s.Admin.Issue(s.Context(), grantOf("k"))
			_, _, rotateErr := s.Admin.Rotate(s.Context(), token.ID, time.Minute)
			_, listErr := s.Admin.List(s.Context(), "k")
			if err := errors.Join(err, rotateErr, listErr, s.Admin.Revoke(s.Context(), token.ID)); err != nil {
				s.Error(err)
			}
		})
	}
	wg.Wait()
	s.wantKeyIDs("k", slices.Repeat([]string{"k"}, callers)...)
}
