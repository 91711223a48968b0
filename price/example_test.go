package price_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/tollgate/tollgate/price"
)

func Example() {
	p, ok := price.Builtin().Lookup("openai", "gpt-5.4-2026-03-05")
	if !ok {
		log.Fatal("no price")
	}
	bill := price.Cost(p, price.Usage{Input: 10_000, Output: 1000, Tier: price.TierFlex})
	fmt.Printf("$%.2f, from %s\n", bill.Total, p.Source)
	// Output: $0.02, from builtin@2026-08-21
}

func ExampleCost() {
	p := price.Price{Input: 3, Output: 15, CacheRead: new(0.3), WebSearch: 0.01}
	bill := price.Cost(p, price.Usage{Input: 50_000, CacheRead: 40_000, Output: 2000, WebSearches: 3})
	fmt.Printf("input %.3f, cache %.3f, output %.3f, tools %.3f\n", bill.Input, bill.CacheRead, bill.Output, bill.Tools)
	// Output: input 0.030, cache 0.012, output 0.030, tools 0.030
}

func ExampleList_Over() {
	own, err := price.Load(strings.NewReader(`
		markup=20%
		[azure]
		prod-chat -> gpt-4o
	`))
	if err != nil {
		log.Fatal(err)
	}
	p, _ := own.Over(price.Builtin()).Lookup("azure", "prod-chat")
	fmt.Printf("$%.4f\n", price.Cost(p, price.Usage{Input: 1000}).Total)
	// Output: $0.0030
}

func ExampleLive() {
	var prices price.Live // prices.Lookup fits meter.Config.Price
	reload := func(path string) error {
		own, err := price.LoadFile(path)
		if err != nil {
			return err // The list in use stays as it is.
		}
		prices.Set(own.Over(price.Builtin()))
		return nil
	}

	if err := reload("testdata/prices.txt"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(prices.Lookup("ollama", "llama3"))
	// Output: free true
}
