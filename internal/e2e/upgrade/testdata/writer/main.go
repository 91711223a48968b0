// Writer stores events with whichever version of tollgate it is built against. Its arguments are
// a DSN, a spool directory, a prefix for request ids, and a mode.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

func main() {
	dsn, spool, prefix, mode := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	ctx := context.Background()
	config := dbi.Config{DSN: dsn, SpoolDir: spool, WriteTimeout: time.Minute}
	if mode == "die" {
		config.FlushInterval = time.Hour
	}
	store, err := dbi.New(config)
	check(err)
	switch mode {
	case "closed": // so that its events go to the spool
		check(store.Close(ctx))
	case "write":
		check(store.Prepare(ctx))
	}

	// Each line of the input is an event, and is answered once that is acknowledged.
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		var event usagestore.Event
		check(event.UnmarshalJSON(in.Bytes()))
		event.RequestID = prefix + event.RequestID
		_, err := store.Store(ctx, event)
		check(err)
		fmt.Println(event.RequestID)
	}
	if mode != "die" {
		check(store.Close(ctx))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
