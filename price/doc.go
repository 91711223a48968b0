// Package price says what a model's work costs.
//
// [Cost] turns a [Price] and a [Usage] into a [Bill].
package price
