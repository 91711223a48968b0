package tokenstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tollgate/tollgate/internal/pattern"
)

// ErrNotFound is the error of an [Admin] that has no such token.
var ErrNotFound = errors.New("no such token")

// SecretPrefix begins every secret that the shipped stores issue, so that people
// and secret scanners can tell one.
const SecretPrefix = "tg_"

// Grant is what a token is issued for.
type Grant struct {
	// Models has names, and patterns in which * is any text. The first name is the
	// default. At least one entry is required.
	Models []string
	// Provider is for the proxy to choose an upstream by. KeyID says whom to bill,
	// as a path such as "acme/search/alice". Name is a label for people.
	Provider, KeyID, Name string
	// Expires is required, and may be [Never]. It is kept to the microsecond.
	Expires time.Time
}

// Token describes an issued token. Nothing in it is secret.
type Token struct {
	// ID is random, and not derived from the secret.
	ID string
	Grant
	// Hint is the secret's last four characters, if an [Admin] issued it.
	Hint    string
	Created time.Time
}

// Admin manages tokens. Each change reaches the caches as a revocation does, and
// evicts only its own token. Implementations are safe for concurrent use.
type Admin interface {
	// Issue makes a token. Its secret is returned this once, and is not stored.
	Issue(ctx context.Context, grant Grant) (secret string, token Token, err error)

	// List returns the unexpired tokens whose key id is under or lies below it, by
	// key id and then by age. "acme" has "acme/search" but not "acme2", and "" has all.
	List(ctx context.Context, under string) ([]Token, error)

	// Update replaces the grant of an unexpired token. If Models is what List gives,
	// the models stay as they are, so a plain name with a * in it stays plain.
	Update(ctx context.Context, id string, grant Grant) error

	// Rotate issues a token with the same grant as an unexpired one. The old one
	// works for overlap more, at most.
	Rotate(ctx context.Context, id string, overlap time.Duration) (secret string, token Token, err error)

	// Revoke deletes a token.
	Revoke(ctx context.Context, id string) error
}

// maxTextBytes bounds each text of a grant, to what an index can hold.
const maxTextBytes = 2048

// Validate returns an error that names the field, if no token can have the grant.
func (g Grant) Validate() error {
	if len(g.Models) == 0 {
		return errors.New("Grant.Models needs at least one model")
	}
	for i, model := range g.Models {
		if err := checkModel(model); err != nil {
			return fmt.Errorf("Grant.Models[%d] %w", i, err)
		}
	}
	if err := checkKeyID(g.KeyID); err != nil {
		return fmt.Errorf("Grant.KeyID %w", err)
	}
	if err := checkText(g.Provider); err != nil {
		return fmt.Errorf("Grant.Provider %w", err)
	}
	if err := checkText(g.Name); err != nil {
		return fmt.Errorf("Grant.Name %w", err)
	}
	if g.Expires.IsZero() {
		return errors.New("Grant.Expires is required (tokenstore.Never is an expiry that never comes)")
	}
	return nil
}

func checkModel(model string) error {
	switch {
	case model == "":
		return errors.New("is empty")
	case model != strings.TrimSpace(model):
		return errors.New("begins or ends with a space")
	case strings.Contains(model, ","):
		return errors.New("has a comma: give each model an entry of its own")
	case pattern.Is(model) && !pattern.Matchable(model):
		return errors.New(`is a pattern that matches nothing, as it has a dot segment, "?", "#" or a control character`)
	}
	return checkText(model)
}

func checkKeyID(keyID string) error {
	if keyID == "" {
		return nil
	}
	for segment := range strings.SplitSeq(keyID, "/") {
		if strings.TrimSpace(segment) == "" {
			return errors.New(`has an empty segment: write it like "acme/search/alice"`)
		}
	}
	return checkText(keyID)
}

func checkText(text string) error {
	switch {
	case len(text) > maxTextBytes:
		return fmt.Errorf("is longer than %d bytes", maxTextBytes)
	case !utf8.ValidString(text):
		return errors.New("is not UTF-8")
	case strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("has a control character")
	}
	return nil
}
