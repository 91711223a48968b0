package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
)

// selection is the events that a command is about, and the zone of its dates.
type selection struct {
	usagestore.Filter
	zone *time.Location
}

// selectionFlags returns a function that gives the selection once the flags are parsed.
func (c command) selectionFlags() func() (selection, error) {
	s := selection{zone: time.UTC}
	c.flags.Func("zone", "the time `zone` of dates, like Europe/Berlin (default UTC)", func(text string) (err error) {
		s.zone, err = parseZone(text)
		return err
	})
	since := c.flags.String("since", "", "first `time` to count: 2026-10-01, 2026-10-01T12:00:00+02:00, or 24h or 7d ago")
	until := c.flags.String("until", "", "first `time` not to count, written like -since")
	month := c.flags.String("month", "", "count only this `month`: 2026-12, this or last")

	name := func(field *string, flag, usage string) {
		c.flags.Func(flag, usage, func(text string) error {
			*field = strings.TrimSpace(text)
			return nil
		})
	}
	name(&s.APIKeyID, "key-id", "count only this key `id`")
	name(&s.EitherModel, "model", "count only this `model`, whether it was asked for or answered")
	name(&s.Provider, "provider", "count only this `provider`")
	name(&s.EndUser, "end-user", "count only this end `user`")
	name(&s.RequestID, "request-id", "count only the request of this `id`")
	c.flags.Func("under", "count only this key `id` and those below it", func(text string) error {
		if s.Under = strings.TrimRight(strings.TrimSpace(text), "/"); s.Under == "" {
			return errors.New("no key id; to count everybody, leave the flag out")
		}
		return nil
	})
	c.flags.Func("outcome", "count only the requests with this `outcome`: succeeded or failed", func(text string) (err error) {
		s.Outcome, err = choose(text, usagestore.Succeeded, usagestore.Failed)
		return err
	})

	return func() (selection, error) {
		err := s.setRange(*since, *until, *month, c.given)
		return s, err
	}
}

func (s *selection) setRange(since, until, month string, given func(flag string) bool) (err error) {
	if given("month") {
		if given("since") || given("until") {
			return errors.New("-month goes with neither -since nor -until")
		}
		if s.Since, s.Until, err = parseMonth(month, s.zone); err != nil {
			return fmt.Errorf("-month: %w", err)
		}
	}
	if given("since") {
		if s.Since, err = parseTime(since, s.zone); err != nil {
			return fmt.Errorf("-since: %w", err)
		}
	}
	if given("until") {
		if s.Until, err = parseTime(until, s.zone); err != nil {
			return fmt.Errorf("-until: %w", err)
		}
	}
	if !s.Until.IsZero() && !s.Since.Before(s.Until) {
		return errors.New("-since must be before -until, which is not counted itself")
	}
	return nil
}

// synonyms are the other words that people use for a flag's choices.
var synonyms = map[string]string{
	"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month",
	"key_id": "key", "api_key_id": "key", "user": "end_user", "ok": "succeeded",
	"json": "jsonl", "ndjson": "jsonl", "json_line": "jsonl",
}

// choose returns the choice that text names: in any letter case, with a hyphen or a space for an
// underscore, in the plural, or by a synonym.
func choose[T ~string](text string, choices ...T) (T, error) {
	name := strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(text), "-", " ")), "_")
	name = strings.TrimSuffix(name, "s")
	for _, spelling := range []string{name, synonyms[name]} {
		if slices.Contains(choices, T(spelling)) {
			return T(spelling), nil
		}
	}
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(choices[:len(choices)-1]), "[]"), " ", ", ")
	return "", fmt.Errorf("none of %s and %s", list, choices[len(choices)-1])
}

// find runs a search, which reports whether it has found an event. If not, the cause may be the
// letter case of a name. A model or a provider is then looked for as the events spell it. Key ids
// that differ in case may be two customers, so the other is only named.
func (c command) find(ctx context.Context, usage usagestore.Reader, filter usagestore.Filter, search func(usagestore.Filter) (bool, error)) error {
	found, err := search(filter)
	if found || err != nil || filter.EitherModel+filter.Provider+filter.APIKeyID+filter.Under == "" {
		return err
	}
	groups, err := usage.Summarize(ctx, usagestore.Query{
		Filter: usagestore.Filter{Since: filter.Since, Until: filter.Until},
		By:     []usagestore.Dimension{usagestore.ByKey, usagestore.ByModel, usagestore.ByRequestedModel, usagestore.ByProvider},
	})
	if err != nil && !errors.Is(err, usagestore.ErrPruned) { // the events of that range are gone, under any name
		return err
	}
	var models, providers, keys []string
	for _, g := range groups {
		models, providers = append(models, g.Model, g.RequestedModel), append(providers, g.Provider)
		segments := strings.Split(g.APIKeyID, "/")
		for i := range segments {
			keys = append(keys, strings.Join(segments[:i+1], "/"))
		}
	}

	for _, key := range []string{filter.APIKeyID, filter.Under} {
		if other := respell(key, keys); other != key {
			fmt.Fprintf(c.stderr, "No event has the key id %q, but some have %q: letter case counts.\n", key, other)
		}
	}
	respelled := filter
	respelled.EitherModel, respelled.Provider = respell(filter.EitherModel, models), respell(filter.Provider, providers)
	if respelled == filter {
		return nil
	}
	_, err = search(respelled)
	return err
}

// respell returns name in the letter case in which it is known.
func respell(name string, known []string) string {
	i := slices.IndexFunc(known, func(other string) bool { return strings.EqualFold(other, name) })
	if i < 0 || slices.Contains(known, name) {
		return name
	}
	return known[i]
}
