package main

import (
	"bufio"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tollgate/tollgate/usagestore"
)

// document is the result of a report, in each of its formats.
type document interface {
	writeTable(io.Writer) error
	csvRows() [][]string
	writeJSON(io.Writer) error
	empty() bool
}

// report prints an invoice if it is told how to group the events, and else the overview.
func (c command) report(ctx context.Context) error {
	withReader, selected, grouped := c.readerFlags(), c.selectionFlags(), c.groupingFlags()
	formatName := c.flags.String("format", "table", "table, json or csv")
	limit := c.flags.Int("limit", 20, "how many recent events the JSON has, without -by and -step")
	if err := c.parse(0); err != nil {
		return err
	}
	format, err := choose(*formatName, "table", "json", "csv")
	if err != nil {
		return fmt.Errorf("-format is %w", err)
	}
	s, err := selected()
	if err != nil {
		return err
	}
	query, err := grouped()
	if err != nil {
		return err
	}
	s.Limit, query.Zone = *limit, s.zone

	var result document
	progress := c.startProgress("Adding up")
	err = withReader(func(usage usagestore.Reader) error {
		return c.find(ctx, usage, s.Filter, func(filter usagestore.Filter) (_ bool, err error) {
			query.Filter = filter
			result, err = addUp(ctx, usage, query)
			return !result.empty(), err
		})
	})
	progress.stop()
	if err != nil {
		return err
	}

	out := bufio.NewWriter(c.stdout)
	switch format {
	case "table":
		err = result.writeTable(out)
	case "csv":
		err = csv.NewWriter(out).WriteAll(result.csvRows())
	default:
		err = result.writeJSON(out)
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

// groupingFlags returns a function that gives, once the flags are parsed, a query without
// its filter.
func (c command) groupingFlags() func() (usagestore.Query, error) {
	var query usagestore.Query
	c.flags.Func("by", "a row for each of these `names`: key, model, requested_model, provider, end_user", func(list string) error {
		for name := range strings.SplitSeq(strings.Trim(list, ", "), ",") {
			dimensions, err := parseDimensions(name)
			if err != nil {
				return err
			}
			for _, d := range dimensions {
				if !slices.Contains(query.By, d) {
					query.By = append(query.By, d)
				}
			}
		}
		return nil
	})
	c.flags.Func("step", "a row for each `period` in -zone: hour, day, week or month", func(text string) (err error) {
		query.Step, err = choose(text, usagestore.Hour, usagestore.Day, usagestore.Week, usagestore.Month)
		return err
	})
	c.flags.IntVar(&query.Depth, "depth", 0, "a row for each key id cut to so many `segments`: at 1, acme/search counts as acme")
	return func() (usagestore.Query, error) {
		if query.Depth < 0 {
			return query, errors.New("-depth is negative")
		}
		if query.Depth > 0 && !slices.Contains(query.By, usagestore.ByKey) {
			query.By = slices.Insert(query.By, 0, usagestore.ByKey)
		}
		return query, nil
	}
}

// parseDimensions reads one name, such as "end user", or several, such as "key model".
func parseDimensions(text string) (dimensions []usagestore.Dimension, err error) {
	all := []usagestore.Dimension{usagestore.ByKey, usagestore.ByModel, usagestore.ByRequestedModel, usagestore.ByProvider, usagestore.ByEndUser}
	d, err := choose(text, all...)
	if err == nil || len(strings.Fields(text)) < 2 {
		return []usagestore.Dimension{d}, err
	}
	for name := range strings.FieldsSeq(text) {
		if d, err = choose(name, all...); err != nil {
			return nil, err
		}
		dimensions = append(dimensions, d)
	}
	return dimensions, nil
}

func addUp(ctx context.Context, usage usagestore.Reader, query usagestore.Query) (document, error) {
	if len(query.By) == 0 && query.Step == "" {
		report, err := usage.Report(ctx, query.Filter)
		return overview{report}, err
	}
	groups, err := usage.Summarize(ctx, query)
	return invoice{query, groups}, err
}
