package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/price"
)

func loadRoutes() (routes, error) {
	switch {
	case *routesFile != "" && *upstreamURL != "":
		return nil, errors.New("give -routes or -upstream, not both")
	case *routesFile != "":
		text, err := os.ReadFile(*routesFile)
		if err != nil {
			return nil, err
		}
		return parseRoutes(*routesFile, bytes.TrimPrefix(text, []byte("\ufeff")))
	case *upstreamURL != "":
		u := &upstream{provider: "*", URL: *upstreamURL, KeyEnv: *keyEnv, KeyHeader: *keyHeader}
		if err := u.connect(); err != nil {
			return nil, fmt.Errorf("-upstream: %w", err)
		}
		return routes{u}, nil
	default:
		return routes{{provider: "*", handler: http.HandlerFunc(demoModel), Prices: demoPrices()}}, nil
	}
}

// parseRoutes reads an object with a member for each upstream. An error names its line.
func parseRoutes(name string, text []byte) (all routes, err error) {
	at := func(offset int64, err error) error {
		return fmt.Errorf("%s: line %d: %w", name, 1+bytes.Count(text[:offset], []byte("\n")), err)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, at(max(syntax.Offset-1, 0), syntax)
	}
	in := json.NewDecoder(bytes.NewReader(text))
	if open, _ := in.Token(); open != json.Delim('{') {
		return nil, at(0, errors.New("the file must be an object, with a member for each upstream"))
	}
	for in.More() {
		provider, _ := in.Token() // the syntax is known to be right
		var raw json.RawMessage
		_ = in.Decode(&raw)

		u := &upstream{provider: provider.(string)}
		offset, err := u.parse(raw)
		if slices.ContainsFunc(all, func(other *upstream) bool { return other.provider == u.provider }) {
			err = errors.New("it is there twice")
		}
		if err != nil {
			return nil, at(in.InputOffset()-int64(len(raw))+offset, fmt.Errorf("upstream %q: %w", u.provider, err))
		}
		all = append(all, u)
	}
	return all, nil
}

// parse fills u in, or says where in raw that fails.
func (u *upstream) parse(raw []byte) (offset int64, err error) {
	in := json.NewDecoder(bytes.NewReader(raw))
	in.DisallowUnknownFields() // a mistyped price would be a price of zero
	if err := in.Decode(u); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return max(wrong.Offset, find(raw, `"`+wrong.Field+`"`)), err // the offset of "models" is within its value
		}
		_, field, _ := strings.Cut(err.Error(), "unknown field ") // such an error has no offset
		return find(raw, field), err
	}
	for model, p := range u.Prices {
		if err := p.Validate(); err != nil {
			return find(raw, `"`+model+`":`), fmt.Errorf("the price of %s: %w", model, err)
		}
	}
	return find(raw, `"url"`), u.connect()
}

func find(raw []byte, text string) int64 { return int64(max(bytes.Index(raw, []byte(text)), 0)) }

// loadPrices returns the meter's Price and ListPrice. A cost that an answer states goes between
// them: after the prices of the two files, and before the built-in ones.
func loadPrices(all routes) (own, listed func(provider, model string) (meter.Price, bool), err error) {
	list := price.Builtin()
	if *pricesFile != "" {
		file, err := price.LoadFile(*pricesFile)
		if err != nil {
			return nil, nil, err
		}
		list = file.Over(list)
	}
	return func(provider, model string) (meter.Price, bool) {
		if p, ok := all.price(provider, model); ok {
			return p, true
		}
		p, ok := list.Lookup(provider, model)
		return p, ok && !strings.HasPrefix(p.Source, "builtin")
	}, list.Lookup, nil
}
