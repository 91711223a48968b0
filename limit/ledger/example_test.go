package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func Example() {
	dir, err := os.MkdirTemp("", "usage")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	usage, err := dbi.New(dbi.Config{Path: filepath.Join(dir, "usage.sqlite"), WriteTimeout: time.Minute})
	if err == nil {
		err = errors.Join(enforce(context.Background(), usage), usage.Close(context.Background()))
	}
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// 200
	// 200
	// 402
	// acme: 10 of 8 usd
}

func enforce(ctx context.Context, usage *dbi.Store) error {
	limits, err := limit.New(limit.Config{Ledger: ledger.New(usage)})
	if err != nil {
		return err
	}
	defer limits.Close(ctx)
	metering, err := meter.New(meter.Config{Store: usage, Limits: limits, Attribute: asAlice})
	if err != nil {
		return err
	}
	if err := limits.Set(ctx, limit.Limit{KeyID: "acme", Unit: limit.USD, Max: 8, Per: limit.Ever}); err != nil {
		return err
	}

	upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"model":"gpt-4o","usage":{"prompt_tokens":2000000,"completion_tokens":0}}`)
	})
	for range 3 {
		answer := httptest.NewRecorder()
		body := strings.NewReader(`{"model":"gpt-4o"}`)
		metering.Middleware(upstream).ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/v1/chat/completions", body))
		fmt.Println(answer.Code)
	}

	statuses, err := limits.Status(ctx, "acme/search/alice")
	for _, s := range statuses {
		fmt.Printf("%s: %g of %g %s\n", s.KeyID, s.Used, s.Max, s.Unit)
	}
	return err
}

func asAlice(_ *http.Request, a *meter.Attribution) {
	a.KeyID, a.Provider = "acme/search/alice", "openai"
}
