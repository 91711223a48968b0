package tokenstore_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/tokenstore"
)

func TestValidateNamesTheField(t *testing.T) {
	for want, change := range map[string]func(*tokenstore.Grant){
		"Grant.Models[1] begins or ends with a space": func(g *tokenstore.Grant) { g.Models[1] = " b" },
		"Grant.Models[0] has a comma":                 func(g *tokenstore.Grant) { g.Models[0] = "a,b" },
		"Grant.Models[1] is a pattern that matches":   func(g *tokenstore.Grant) { g.Models[1] = "gpt-?*" },
		"Grant.Models[0] has a control character":     func(g *tokenstore.Grant) { g.Models[0] = "a\x00b" },
		"Grant.KeyID has an empty segment":            func(g *tokenstore.Grant) { g.KeyID = "a/ /b" },
		"Grant.KeyID is longer than":                  func(g *tokenstore.Grant) { g.KeyID = strings.Repeat("k", 3000) },
		"Grant.Provider is not UTF-8":                 func(g *tokenstore.Grant) { g.Provider = "\xe9" },
		"Grant.Name has a control character":          func(g *tokenstore.Grant) { g.Name = "a\nb" },
	} {
		grant := tokenstore.Grant{Models: []string{"a?", "b/*"}, Expires: tokenstore.Never}
		assert.NoError(t, grant.Validate())
		change(&grant)
		assert.ErrorContains(t, grant.Validate(), want)
	}
}
