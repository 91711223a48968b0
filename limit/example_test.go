package limit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tollgate/tollgate/limit"
)

func Example() {
	ctx := context.Background()
	limits, err := limit.New(limit.Config{
		Ledger: limit.NewMemoryLedger(),
		OnThreshold: func(s limit.Status, threshold float64) {
			fmt.Printf("%s has spent %.0f%% of $%g\n", s.KeyID, 100*threshold, s.Max)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, l := range []limit.Limit{
		{KeyID: "acme", Unit: limit.USD, Max: 500, Per: limit.Month, Zone: "Europe/Berlin"},
		{KeyID: "acme/search", Model: "claude-opus-*", Unit: limit.USD, Max: 20, Per: limit.Ever},
		{KeyID: "acme/search/alice", Unit: limit.Requests, Max: 60, Per: limit.Minute},
	} {
		if err := limits.Set(ctx, l); err != nil {
			log.Fatal(err)
		}
	}

	// The meter does this for each request.
	hold, err := limits.Admit(ctx, limit.Request{
		KeyID: "acme/search/alice", Model: limit.Model{Name: "claude-opus-5"}, Worst: limit.Amount{USD: 18, Tokens: 900_000},
	})
	if err != nil {
		log.Fatal(err) // a *limit.Refusal
	}
	hold.Settle(limit.Amount{USD: 16.5, Tokens: 800_000})

	if err := limits.Close(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: acme/search has spent 80% of $20
}
