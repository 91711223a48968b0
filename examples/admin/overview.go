package main

import (
	"fmt"
	"io"

	"github.com/tollgate/tollgate/usagestore"
)

// overview is the totals, and the same by key and by model.
type overview struct {
	report usagestore.Report
}

func (o overview) empty() bool                  { return o.report.Totals.Requests == 0 }
func (o overview) writeJSON(w io.Writer) error  { return writeJSON(w, o.report) }
func (o overview) writeTable(w io.Writer) error { return writeTable(w, o.rows(terminalSafe)) }
func (o overview) csvRows() [][]string          { return o.rows(spreadsheetSafe) }

// rows lays the report out as one table. Names come from clients, and go through safe.
func (o overview) rows(safe func(string) string) [][]string {
	table := [][]string{{"group", "name", "requests", "total_tokens", "audio_seconds", "documents", "pages", "total_cost_usd"}}
	add := func(group, name string, u usagestore.Usage) {
		table = append(table, []string{
			group, safe(name), fmt.Sprint(u.Requests), fmt.Sprint(u.TotalTokens), decimal(u.AudioSeconds),
			fmt.Sprint(u.Documents), fmt.Sprint(u.Pages), decimal(u.TotalCostUSD),
		})
	}
	t := o.report.Totals
	add("total", "", usagestore.Usage{
		Requests: t.Requests, TotalTokens: t.TotalTokens, AudioSeconds: t.AudioSeconds,
		Documents: t.Documents, Pages: t.Pages, TotalCostUSD: t.TotalCostUSD,
	})
	for _, key := range o.report.ByKey {
		add("key", key.APIKeyID, key.Usage)
	}
	for _, model := range o.report.ByModel {
		add("model", model.Model, model.Usage)
	}
	return table
}
