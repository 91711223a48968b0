package usagestore_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/tollgate/tollgate/usagestore"
)

// An event's JSON is a line of the spool, or the event in a log line.
func ExampleEvent() {
	var event usagestore.Event
	if err := json.Unmarshal([]byte(`{"model":"llama3","ok":1,"total_tokens":42}`), &event); err != nil {
		log.Fatal(err)
	}
	fmt.Println(event.Model, event.OK, event.TotalTokens, event.CachedTokens == nil)
	// Output: llama3 true 42 true
}
