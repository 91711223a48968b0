//go:build unix

package dbi_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func Example() {
	dir, err := os.MkdirTemp("", "usage")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if err := record(context.Background(), dir); err != nil {
		fmt.Println(err)
	}
	// Output: alice 42
}

func record(ctx context.Context, dir string) error {
	usage, err := dbi.New(dbi.Config{
		Path:          filepath.Join(dir, "usage.sqlite"), // or DSN: "postgres://..."
		SpoolDir:      filepath.Join(dir, "spool"),
		FlushInterval: 100 * time.Millisecond,
	})
	if err != nil {
		return err
	}
	if _, err := usage.Store(ctx, usagestore.Event{APIKeyID: "alice", Model: "llama3", TotalTokens: 42}); err != nil {
		return err
	}
	report, err := usage.Report(ctx, usagestore.Filter{Since: time.Now().Add(-24 * time.Hour)})
	if err != nil {
		return err
	}
	for _, key := range report.ByKey {
		fmt.Println(key.APIKeyID, key.TotalTokens)
	}
	return usage.Close(ctx)
}
