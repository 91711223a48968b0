// Package issuing has what the shipped implementations of [tokenstore.Admin] share.
package issuing

import (
	"cmp"
	"crypto/rand"
	"encoding/base32"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
)

// ErrNegativeOverlap is the error of a rotation that would end in the past.
var ErrNegativeOverlap = errors.New("the overlap of a rotation is negative")

// NewSecret returns a secret and its hint. Of its 200 random bits, the hint shows 20.
func NewSecret() (secret, hint string) {
	secret = tokenstore.SecretPrefix + base32.StdEncoding.EncodeToString(randomBytes(25))
	return secret, secret[len(secret)-4:]
}

// NewID returns a random UUID, as PostgreSQL's gen_random_uuid does.
func NewID() string {
	b := randomBytes(16)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80 // version 4, variant 1
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

var idForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// IsID reports whether text has the form of a token's id.
func IsID(text string) bool { return idForm.MatchString(text) }

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}

// Accept validates a grant, and returns a copy of it as a store will give it back.
func Accept(grant tokenstore.Grant) (tokenstore.Grant, error) {
	if err := grant.Validate(); err != nil {
		return tokenstore.Grant{}, err
	}
	grant.Models, grant.Expires = slices.Clone(grant.Models), Expiry(grant.Expires)
	return grant, nil
}

// Expiry returns t in UTC, to the microsecond, and no later than [tokenstore.Never].
func Expiry(t time.Time) time.Time {
	if t.After(tokenstore.Never) {
		return tokenstore.Never
	}
	return t.UTC().Truncate(time.Microsecond)
}

// RowModels returns the Model and the Models of the row of a token that has a plain
// name, which may be empty, and a list of names and patterns.
func RowModels(name string, list []string) (string, tokenstore.Models) {
	models := tokenstore.NewModels(list...)
	name = cmp.Or(name, models.Default())
	if models.Default() != "" && models == tokenstore.NewModels(name) {
		return name, tokenstore.Models{}
	}
	return name, models
}

// Sort puts tokens into the order of [tokenstore.Admin.List].
func Sort(tokens []tokenstore.Token) {
	slices.SortFunc(tokens, func(a, b tokenstore.Token) int {
		return cmp.Or(strings.Compare(a.KeyID, b.KeyID), a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID))
	})
}
