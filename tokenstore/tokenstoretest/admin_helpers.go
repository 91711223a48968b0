package tokenstoretest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
)

type adminSuite struct {
	*testing.T
	AdminFixture
}

// grantOf returns a valid grant that lasts an hour.
func grantOf(keyID string) tokenstore.Grant {
	return tokenstore.Grant{Models: []string{"a"}, KeyID: keyID, Expires: time.Now().Add(time.Hour).Truncate(time.Second)}
}

// changes returns the calls that change the token of an id, by name.
func (s *adminSuite) changes() map[string]func(context.Context, string) error {
	return map[string]func(context.Context, string) error{
		"Update": func(ctx context.Context, id string) error { return s.Admin.Update(ctx, id, grantOf("other")) },
		"Revoke": s.Admin.Revoke,
		"Rotate": func(ctx context.Context, id string) error {
			_, _, err := s.Admin.Rotate(ctx, id, time.Minute)
			return err
		},
	}
}

func (s *adminSuite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *adminSuite) issue(grant tokenstore.Grant) (string, tokenstore.Token) {
	s.Helper()
	secret, token, err := s.Admin.Issue(s.Context(), grant)
	s.must(err)
	return secret, token
}

func (s *adminSuite) issueExpired(keyID string) tokenstore.Token {
	s.Helper()
	_, token := s.issue(grantOf(keyID))
	token.Expires = time.Now().Add(-time.Hour)
	s.must(s.Admin.Update(s.Context(), token.ID, token.Grant))
	return token
}

func (s *adminSuite) list(under string) []tokenstore.Token {
	s.Helper()
	tokens, err := s.Admin.List(s.Context(), under)
	s.must(err)
	return tokens
}

func (s *adminSuite) lookUp(secret string) (tokenstore.Row, bool) {
	s.Helper()
	row, found, err := s.Store.Lookup(s.Context(), tokenstore.HashToken(secret))
	s.must(err)
	return row, found
}

func (s *adminSuite) wantRow(secret string, want tokenstore.Row) {
	s.Helper()
	got, found := s.lookUp(secret)
	got.Expires, want.Expires, want.Uncacheable = got.Expires.UTC(), want.Expires.UTC(), got.Uncacheable
	if !found || got != want {
		s.Errorf("Lookup = %+v, %t; want %+v", got, found, want)
	}
}

func (s *adminSuite) wantGrant(got, want tokenstore.Grant) {
	s.Helper()
	if !slices.Equal(got.Models, want.Models) || got.Provider != want.Provider || got.KeyID != want.KeyID ||
		got.Name != want.Name || !got.Expires.Equal(want.Expires) {
		s.Errorf("the grant is %+v; want %+v", got, want)
	}
}

func (s *adminSuite) wantListed(want tokenstore.Token) {
	s.Helper()
	tokens := s.list(want.KeyID)
	i := slices.IndexFunc(tokens, func(token tokenstore.Token) bool { return token.ID == want.ID })
	if i < 0 || tokens[i].Hint != want.Hint || !tokens[i].Created.Equal(want.Created) {
		s.Fatalf("List = %+v; want it to have %+v", tokens, want)
	}
	s.wantGrant(tokens[i].Grant, want.Grant)
}

func (s *adminSuite) wantKeyIDs(under string, want ...string) {
	s.Helper()
	var got []string
	for _, token := range s.list(under) {
		got = append(got, token.KeyID)
	}
	if !slices.Equal(got, want) {
		s.Fatalf("List(%q) has the key ids %q; want %q", under, got, want)
	}
}
