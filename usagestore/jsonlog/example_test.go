//go:build unix

package jsonlog_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/jsonlog"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	store, err := jsonlog.New(jsonlog.Config{Path: filepath.Join(dir, "usage.jsonl")})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close(ctx)

	// A meter does this, given the store as meter.Config.Store.
	_, err = store.Store(ctx, usagestore.Event{APIKeyID: "acme/search", Model: "gpt-4o", CostTotalUSD: 0.25})
	if err != nil {
		log.Panic(err)
	}

	report, err := store.Report(ctx, usagestore.Filter{Under: "acme"})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(report.Totals.Requests, report.Totals.TotalCostUSD)
	// Output: 1 0.25
}
