package usagestore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

// sampleUsage has events on both sides of a midnight in Berlin.
func sampleUsage() usagestore.Reader {
	store := usagetest.New()
	for i, key := range []string{"acme/search/alice", "acme/search/bob", "acme/ads", "globex"} {
		at := time.Date(2026, 12, 1, 21+i, 30, 0, 0, time.UTC)
		if _, err := store.Store(context.Background(), usagestore.Event{CreatedAt: at, APIKeyID: key, CostTotalUSD: 0.25}); err != nil {
			log.Fatal(err)
		}
	}
	return store
}

func ExampleReader_summarize() {
	ctx, usage := context.Background(), sampleUsage()

	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}
	december := time.Date(2026, 12, 1, 0, 0, 0, 0, berlin)
	groups, err := usage.Summarize(ctx, usagestore.Query{
		Filter: usagestore.Filter{Under: "acme", Since: december, Until: december.AddDate(0, 1, 0)},
		By:     []usagestore.Dimension{usagestore.ByKey},
		Depth:  2, // acme/search/alice counts as acme/search
		Step:   usagestore.Day,
		Zone:   berlin,
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, g := range groups {
		fmt.Println(g.Start.Format(time.DateOnly), g.APIKeyID, g.Requests, g.TotalCostUSD)
	}
	// Output:
	// 2026-12-01 acme/search 2 0.5
	// 2026-12-02 acme/ads 1 0.25
}

func ExampleFilter_NextPage() {
	ctx, usage := context.Background(), sampleUsage()

	filter := usagestore.Filter{Under: "acme", NewestFirst: true, Limit: 2}
	for range 2 {
		var page []usagestore.Event
		for event, err := range usage.Events(ctx, filter) {
			if err != nil {
				log.Fatal(err)
			}
			page = append(page, event)
		}
		fmt.Println(len(page), "from", page[0].APIKeyID)
		filter = filter.NextPage(page)
	}
	// Output:
	// 2 from acme/ads
	// 1 from acme/search/alice
}
