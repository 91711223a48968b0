package tokenstore_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tollgate/tollgate/tokenstore"
)

func ExampleHashToken() {
	hash := tokenstore.HashToken("abc")
	fmt.Println(hash)
	fmt.Println(hash.Hex())
	// Output:
	// sha256:***
	// ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad
}

// fixedStore has tokens that never change.
type fixedStore struct {
	tokenstore.Base
	rows map[tokenstore.Hash]tokenstore.Row
}

func (*fixedStore) Available() bool { return true }

func (s *fixedStore) Lookup(_ context.Context, hash tokenstore.Hash) (tokenstore.Row, bool, error) {
	row := s.rows[hash]
	return row, row.Expires.After(time.Now()), nil
}

// A store of your own embeds Base, and adds Lookup and Available.
func ExampleBase() {
	var store tokenstore.TokenStore = &fixedStore{rows: map[tokenstore.Hash]tokenstore.Row{
		tokenstore.HashToken("secret"): {Model: "llama3", Expires: time.Now().Add(time.Hour)},
	}}
	row, found, _ := store.Lookup(context.Background(), tokenstore.HashToken("secret"))
	fmt.Println(row.Model, found)
	// Output: llama3 true
}
