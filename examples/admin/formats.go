package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

func writeJSON[T any](w io.Writer, value T) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	return out.Encode(value)
}

// writeTable aligns rows, whose cells are safe for a terminal.
func writeTable(w io.Writer, rows [][]string) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(out, strings.Join(row, "\t"))
	}
	return out.Flush()
}

// amount returns the decimal that a sum stands for. A store adds up exactly, and a float keeps
// 15 digits of the result.
func amount(sum float64) *big.Rat {
	exact, _ := new(big.Rat).SetString(strconv.FormatFloat(sum, 'e', 14, 64))
	return cmp.Or(exact, new(big.Rat))
}

// places returns how many decimal places n has.
func places(n *big.Rat) int {
	count, _ := n.FloatPrec()
	return count
}

// decimal writes a sum without rounding it, and without an exponent.
func decimal(sum float64) string {
	n := amount(sum)
	return n.FloatString(places(n))
}

// cell is [terminalSafe] for a table in which an empty name must not look like a missing column.
func cell(name string) string { return cmp.Or(terminalSafe(name), "-") }

// terminalSafe quotes a name with control characters, which could forge a row.
func terminalSafe(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}

// formulaStarts escapes a formula after a character at which a spreadsheet that is
// set to another separator would start a cell.
var formulaStarts = func() *strings.Replacer {
	var pairs []string
	for _, separator := range ";\t\r\n" {
		for _, start := range "=+-@" {
			pairs = append(pairs, string(separator)+string(start), string(separator)+"'"+string(start))
		}
	}
	return strings.NewReplacer(pairs...)
}()

// spreadsheetSafe keeps a name from being run as a formula.
func spreadsheetSafe(name string) string {
	if strings.IndexAny(strings.TrimLeft(name, " "), "=+-@\t\r\n") == 0 {
		name = "'" + name
	}
	return formulaStarts.Replace(name)
}
