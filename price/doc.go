// Package price says what a model's work costs.
//
// [Cost] turns a [Price] and the counts in a [Usage] into a [Bill]. It is the function that the
// meter bills with, so a program that bills its own events gets the same numbers.
//
// Prices come from a [List]. [Builtin] knows the large providers, and [Load] reads a file of
// your own or a newer public list. [List.Over] lays one list over another, which is how your own
// prices, aliases and markup combine with the built-in ones. A [Live] lets a running program
// replace its list. The Lookup method of either fits the meter's Config.Price.
package price
