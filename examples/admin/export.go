package main

import (
	"bufio"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

// export prints events as it reads them. If it fails, what it has printed is incomplete.
func (c command) export(ctx context.Context) error {
	withReader, selected := c.readerFlags(), c.selectionFlags()
	formatName := c.flags.String("format", "csv", "csv, or jsonl for JSON Lines")
	limit := c.flags.Int("limit", 0, "the most events to print (default all)")
	newestFirst := c.flags.Bool("newest-first", false, "begin with the newest event")
	if err := c.parse(0); err != nil {
		return err
	}
	format, err := choose(*formatName, "csv", "jsonl")
	if err != nil {
		return fmt.Errorf("-format is %w", err)
	}
	s, err := selected()
	if err != nil {
		return err
	}
	s.Limit, s.NewestFirst = *limit, *newestFirst

	// Both formats write straight into out, which keeps the first error, or short write, for Flush.
	out := bufio.NewWriterSize(c.stdout, 64<<10)
	write := jsonLinesWriter(out)
	if format == "csv" {
		write = csvWriter(out, s.zone)
	}

	progress := c.startProgress("Exporting")
	defer progress.stop()
	if isTerminal(c.stdout) { // the events are the progress
		progress.stop()
	}
	count := 0
	err = withReader(func(usage usagestore.Reader) error {
		c.warnIfPruned(ctx, usage, s.Filter)
		return c.find(ctx, usage, s.Filter, func(filter usagestore.Filter) (bool, error) {
			for e, err := range usage.Events(ctx, filter) {
				if err == nil {
					err = write(&e)
				}
				if err != nil {
					return false, err
				}
				if count++; count%1000 == 0 {
					progress.set("%d events, at %s", count, e.CreatedAt.In(s.zone).Format(time.DateTime))
				}
			}
			return count > 0, nil
		})
	})
	if err != nil && count == 0 { // a header alone would pass for an empty result
		return err
	}
	if failure := out.Flush(); failure != nil && !errors.Is(err, failure) {
		err = errors.Join(err, failure)
	}
	if err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	return nil
}

// warnIfPruned explains an export that will fall short of the invoice. It asks for the sum of one
// request, which is quick, and which only a pruned range refuses.
func (c command) warnIfPruned(ctx context.Context, usage usagestore.Reader, filter usagestore.Filter) {
	if _, isDatabase := usage.(*dbi.Reader); !isDatabase {
		return
	}
	probe := usagestore.Filter{Since: filter.Since, Until: filter.Until, RequestID: usagestore.NewRequestID()}
	if _, err := usage.Summarize(ctx, usagestore.Query{Filter: probe}); errors.Is(err, usagestore.ErrPruned) {
		fmt.Fprintln(c.stderr, "The range begins in days that have been pruned. Their events are not in the export.")
	}
}

// jsonLinesWriter writes what a spool or a JSON log would hold.
func jsonLinesWriter(out *bufio.Writer) func(*usagestore.Event) error {
	return func(e *usagestore.Event) error {
		line, err := e.MarshalJSON()
		if err == nil {
			_, err = out.Write(append(line, '\n'))
		}
		return err
	}
}

// csvWriter writes the columns of the usage table, which it takes from the tags of an event.
func csvWriter(out *bufio.Writer, zone *time.Location) func(*usagestore.Event) error {
	var row []string
	for field := range reflect.TypeFor[usagestore.Event]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("column"), ",")
		row = append(row, name)
	}
	rows := csv.NewWriter(out)
	_ = rows.Write(row) // out keeps the error
	return func(e *usagestore.Event) error {
		event := reflect.ValueOf(e).Elem()
		for i := range row {
			row[i] = csvCell(reflect.Indirect(event.Field(i)), zone)
		}
		return rows.Write(row)
	}
}

func csvCell(value reflect.Value, zone *time.Location) string {
	switch value.Kind() {
	case reflect.String:
		return spreadsheetSafe(value.String())
	case reflect.Int, reflect.Int64:
		return strconv.FormatInt(value.Int(), 10)
	case reflect.Float64:
		return strconv.FormatFloat(value.Float(), 'f', -1, 64)
	case reflect.Bool:
		if value.Bool() {
			return "1"
		}
		return "0"
	case reflect.Struct:
		t, _ := reflect.TypeAssert[time.Time](value)
		return t.In(zone).Format(time.RFC3339Nano)
	default: // a number that was not measured
		return ""
	}
}
