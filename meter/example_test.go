package meter_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/usagestore"
)

// printer stands in for a usage store.
type printer struct{}

func (printer) Store(_ context.Context, e usagestore.Event) (usagestore.Result, error) {
	fmt.Printf("%s used %d tokens of %s for $%.5f\n", e.APIKeyID, e.TotalTokens, e.Model, e.CostTotalUSD)
	return usagestore.Result{}, nil
}

func Example() {
	usage := printer{}
	prices := map[string]meter.Price{"gpt-4o": {Input: 2.5, Output: 10, CacheRead: new(1.25)}}
	metering, err := meter.New(meter.Config{
		Store: usage,
		Price: func(_, model string) (meter.Price, bool) {
			price, ok := prices[model]
			return price, ok
		},
		Attribute: func(_ *http.Request, a *meter.Attribution) { a.KeyID = "alice" },
	})
	if err != nil {
		log.Fatal(err)
	}

	upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"usage":{"prompt_tokens":1000,"completion_tokens":50}}`)
	})
	r := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"gpt-4o"}`))
	metering.Middleware(upstream).ServeHTTP(httptest.NewRecorder(), r)
	// Output: alice used 1050 tokens of gpt-4o for $0.00300
}
