package price

import (
	_ "embed" // for the built-in list
	"strings"
	"sync"

	"github.com/tollgate/tollgate/price/internal/sheet"
)

// PRICE_LISTS is the directory with the two public lists. The dates are those of the copies.
//go:generate go run ./internal/generate -genai-prices $PRICE_LISTS/genai-prices.json -genai-prices-date 2026-08-21 -litellm $PRICE_LISTS/litellm-prices.json -litellm-date 2026-08-01 -o builtin.txt

//go:embed builtin.txt
var builtinText string

var builtin = sync.OnceValue(func() *List { return index(builtinText) })

// Builtin returns the list that is part of this package. It is made from the public lists of
// genai-prices and LiteLLM, and each price's Source has the date of the list that it came from.
// A provider's prices are parsed when they are first asked for.
func Builtin() *List { return builtin() }

// index finds the sections of a generated list without parsing them.
func index(text string) *List {
	top := &layer{sections: map[string]func() *section{}}
	for _, part := range strings.Split(text, "\n[")[1:] {
		provider, lines, _ := strings.Cut(part, "]")
		top.sections[provider] = sync.OnceValue(func() *section {
			return must(compile(must(sheet.ParseText(lines)).Section("")))
		})
	}
	return &List{layers: []*layer{top}}
}

// must panics at a mistake in the built-in list, all of which the tests parse.
func must[T any](value T, err error) T {
	if err != nil {
		panic("price: the built-in list: " + err.Error())
	}
	return value
}
