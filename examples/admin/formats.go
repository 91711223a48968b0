package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/tollgate/tollgate/usagestore"
)

var formats = map[string]func(io.Writer, usagestore.Report) error{"table": writeTable, "json": writeJSON, "csv": writeCSV}

func writeJSON(w io.Writer, report usagestore.Report) error {
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	return out.Encode(report)
}

func writeTable(w io.Writer, report usagestore.Report) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows(report, terminalSafe) {
		fmt.Fprintln(out, strings.Join(row, "\t"))
	}
	return out.Flush()
}

func writeCSV(w io.Writer, report usagestore.Report) error {
	return csv.NewWriter(w).WriteAll(rows(report, spreadsheetSafe))
}

// rows lays a report out as one table. Names come from clients, and go through safe.
func rows(report usagestore.Report, safe func(string) string) [][]string {
	table := [][]string{{"group", "name", "requests", "total_tokens", "audio_seconds", "documents", "pages", "total_cost_usd"}}
	add := func(group, name string, u usagestore.Usage) {
		table = append(table, []string{
			group, safe(name), fmt.Sprint(u.Requests), fmt.Sprint(u.TotalTokens), decimal(u.AudioSeconds),
			fmt.Sprint(u.Documents), fmt.Sprint(u.Pages), decimal(u.TotalCostUSD),
		})
	}
	t := report.Totals
	add("total", "", usagestore.Usage{
		Requests: t.Requests, TotalTokens: t.TotalTokens, AudioSeconds: t.AudioSeconds,
		Documents: t.Documents, Pages: t.Pages, TotalCostUSD: t.TotalCostUSD,
	})
	for _, key := range report.ByKey {
		add("key", key.APIKeyID, key.Usage)
	}
	for _, model := range report.ByModel {
		add("model", model.Model, model.Usage)
	}
	return table
}

// decimal rounds to nine places, which hides the noise of adding floats up.
func decimal(n float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(n, 'f', 9, 64), "0"), ".")
}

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
