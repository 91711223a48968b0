package main

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
)

var errBillsNobody = errors.New("this token would bill nobody: give -key-id, or -no-key-id if you mean that")

// grantOptions holds the flags that describe a grant. One that was not given is zero.
type grantOptions struct {
	models                []string
	provider, keyID, name *string
	noKeyID               bool
	expires               time.Time
}

// grantFlags defines those flags. Each note is added to the help of its flag.
func (c command) grantFlags(modelNote, providerNote, ttlNote string) *grantOptions {
	var o grantOptions
	set := func(field **string) func(string) error {
		return func(text string) error {
			*field = &text
			return nil
		}
	}
	c.flags.Func("model", "`names` and patterns such as 'claude-*', with commas or repeated; the first name is the default"+modelNote, o.addModels)
	c.flags.Func("provider", "the `provider`, which picks the upstream"+providerNote, set(&o.provider))
	c.flags.Func("key-id", "whom to bill, as a `path` such as acme/search/alice", set(&o.keyID))
	c.flags.BoolVar(&o.noKeyID, "no-key-id", false, "bill nobody")
	c.flags.Func("name", "a `label` for people", set(&o.name))
	c.flags.Func("ttl", "the `span` for which the token is valid from now: 90m, 12h, 30d, 2w or never"+ttlNote, o.setTTL)
	return &o
}

func (o *grantOptions) addModels(list string) error {
	if strings.Trim(list, ", \t") == "" {
		return errors.New("it names no model")
	}
	for model := range strings.SplitSeq(list, ",") {
		model = strings.TrimSpace(model)
		if model != "" && !slices.Contains(o.models, model) {
			o.models = append(o.models, model)
		}
	}
	return nil
}

func (o *grantOptions) setTTL(text string) error {
	if strings.EqualFold(strings.TrimSpace(text), "never") {
		o.expires = tokenstore.Never
		return nil
	}
	ttl, err := parseSpan(text)
	if err != nil {
		return err
	}
	if ttl == 0 {
		return errors.New(`it must be positive, or "never"`)
	}
	o.expires = time.Now().Add(ttl)
	return nil
}

func (o *grantOptions) empty() bool {
	return o.models == nil && o.provider == nil && o.keyID == nil && o.name == nil && !o.noKeyID && o.expires.IsZero()
}

// flagNames puts the name of its flag in the place of a field of a grant.
var flagNames = strings.NewReplacer("Grant.Models", "-model", "Grant.Provider", "-provider", "Grant.KeyID", "-key-id", "Grant.Name", "-name")

// applyTo returns grant with what the flags have changed, if that is valid.
func (o *grantOptions) applyTo(grant tokenstore.Grant) (tokenstore.Grant, error) {
	switch {
	case o.noKeyID && o.keyID != nil && *o.keyID != "":
		return grant, errors.New("give -key-id or -no-key-id, not both")
	case o.noKeyID:
		grant.KeyID = ""
	case o.keyID != nil && *o.keyID == "": // as from a shell variable that is not set
		return grant, errBillsNobody
	case o.keyID != nil:
		grant.KeyID = *o.keyID
	}
	if o.models != nil {
		grant.Models = o.models
	}
	if o.provider != nil {
		grant.Provider = *o.provider
	}
	if o.name != nil {
		grant.Name = *o.name
	}
	if !o.expires.IsZero() {
		grant.Expires = o.expires
	}
	if err := grant.Validate(); err != nil {
		return grant, errors.New(flagNames.Replace(err.Error()))
	}
	return grant, nil
}

var longUnit = regexp.MustCompile(`(\d*\.?\d+)([dwy])`)

// parseSpan is [time.ParseDuration] with days, weeks and years of 365 days.
func parseSpan(text string) (time.Duration, error) {
	hours := map[string]float64{"d": 24, "w": 7 * 24, "y": 365 * 24}
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	span, err := time.ParseDuration(longUnit.ReplaceAllStringFunc(text, func(part string) string {
		match := longUnit.FindStringSubmatch(part)
		count, _ := strconv.ParseFloat(match[1], 64) // infinite if out of range, which is no duration
		return strconv.FormatFloat(count*hours[match[2]], 'f', -1, 64) + "h"
	}))
	switch {
	case err != nil:
		return 0, errors.New("it is not a span like 90m, 12h, 30d or 2w, of at most 292 years")
	case span < 0:
		return 0, errors.New("it is negative")
	}
	return span, nil
}
