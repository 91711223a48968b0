//go:build unix

package spool_test

import (
	"fmt"
	"log"
	"os"

	"github.com/tollgate/tollgate/usagestore/spool"
)

func Example() {
	path, err := os.MkdirTemp("", "spool")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(path)
	fmt.Println(roundTrip(path))
	// Output:
	// {"request_id":"r1"}
	// <nil>
}

func roundTrip(path string) error {
	dir, err := spool.New(path, nil)
	if err != nil {
		return err
	}
	if err := dir.Append([]byte(`{"request_id":"r1"}` + "\n")); err != nil {
		return err
	}

	reader := dir.NewReader()
	lines, err := reader.Next(500)
	if err != nil {
		return err
	}
	for _, line := range lines {
		fmt.Printf("%s\n", line)
	}
	return reader.Consume()
}
