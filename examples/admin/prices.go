package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/tollgate/tollgate/price"
)

// prices shows the price that a model has now, and where it came from.
func (c command) prices(_ context.Context) error {
	provider := c.flags.String("provider", "", "the provider; without one, the model's maker")
	file := c.flags.String("prices", "", "a price list `FILE` to lay over the built-in one")
	if err := c.parse(1); err != nil {
		return err
	}
	model := c.flags.Arg(0)
	if model == "" {
		return errors.New("name a model: admin prices [-provider P] [-prices FILE] MODEL")
	}

	list := price.Builtin()
	if *file != "" {
		own, err := price.LoadFile(*file)
		if err != nil {
			return err
		}
		list = own.Over(list)
	}
	p, ok := list.Lookup(*provider, model)
	if !ok && *provider == "" {
		return fmt.Errorf("no price for %q: name its provider with -provider, or give it a price with -prices", model)
	}
	if !ok {
		return fmt.Errorf("no price for %q at %q: give it one with -prices", model, *provider)
	}

	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "source\t%s\n", p.Source)
	for word := range strings.FieldsSeq(p.String()) {
		if key, value, isRate := strings.Cut(word, "="); isRate {
			fmt.Fprintf(table, "%s\t%s\n", key, withUnit(key, value))
		} else {
			fmt.Fprintf(table, "price\t%s\n", word)
		}
	}
	if p.Markup != 0 {
		fmt.Fprintf(table, "markup\t%+.6g%% on all of these\n", (p.Markup-1)*100)
	}
	return table.Flush()
}

// withUnit spells out the value of one of the price list's keys.
func withUnit(key, value string) string {
	kind, _, qualified := strings.Cut(key, ".")
	switch kind {
	case "region", "tier", "fast":
		if kind == "region" && !qualified {
			return value
		}
		return value + " times the price"
	case "max_output":
		return value + " tokens"
	case "characters":
		return "$" + value + " per million"
	case "audio_minute", "document", "search_unit", "image", "web_search", "web_search_prompt", "file_search", "code_session", "request":
		return "$" + value + " each"
	default:
		return "$" + value + " per million tokens"
	}
}
